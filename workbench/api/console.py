"""Standard output, for programs whose process is ours."""

import io
import sys


def escape_unprintable_letters() -> None:
    """Print a letter that the output's encoding lacks as an escape, as standard error does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
