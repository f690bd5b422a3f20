"""The jobs of reference.json: a table, a formula and a family, with R's estimates."""

import json
from typing import Any


def read_jobs(options: Any) -> dict[str, dict[str, Any]]:
    """insteval takes minutes, so it runs only when it is named."""
    if options.folder is None:
        raise SystemExit("This part needs --folder.")
    jobs = json.loads((options.folder / "reference.json").read_text())
    chosen = options.only or [name for name in jobs if name != "insteval"]
    return {n: jobs[n] | {"path": str(options.folder / f"{jobs[n]['data']}.csv")} for n in chosen}
