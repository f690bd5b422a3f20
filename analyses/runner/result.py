"""How one analysis went, as its folder records it."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple, Self

from workbench.api.storage.files import Kind, replacing

PAGE = "report.html"
RECORD = "result.json"
MEANT = {  # after a count of one, and of more
    "pass": ("fit matches its reference", "fits match their references"),
    "fail": ("fit fails on purpose", "fits fail on purpose"),
    "inconclusive": ("fit is inconclusive, as expected", "fits are inconclusive, as expected"),
    "no-reference": ("fit has no reference", "fits have no reference"),
    "claim": ("claim of the script's own holds", "claims of the script's own hold"),
}


class Result(NamedTuple):
    """`picture` names a file in its folder."""

    outcomes: list[dict[str, Any]]
    seconds: float
    picture: str = ""
    error: str = ""

    @property
    def as_expected(self) -> bool:
        return not self.error and all(o["status"] in o["expected"] for o in self.outcomes)

    @property
    def sentence(self) -> str:
        if self.error:
            return f"Stopped by {self.error}"
        count = len(self.outcomes)
        if wrong := [o for o in self.outcomes if o["status"] not in o["expected"]]:
            return f"{len(wrong)} of {count} checks did not come out as expected."
        counts = Counter("claim" if o.get("claim") else o["status"] for o in self.outcomes)
        parts = (f"{n} {words[n > 1]}" for kind, words in MEANT.items() if (n := counts[kind]))
        return f"{'; '.join(parts) or 'Nothing was checked'}."

    @property
    def records(self) -> list[dict[str, Any]]:
        """The outcomes, and after them the error if there was one."""
        stop = {"name": self.error, "status": "error", "expected": []}
        return [*self.outcomes, stop] if self.error else self.outcomes

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None if there is no record, or if the file of that name is something else."""
        try:
            return cls(**json.loads((folder / RECORD).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def save(self, folder: Path) -> None:
        with replacing(folder / RECORD, RECORD_KIND) as file:
            file.write(json.dumps(self._asdict(), indent=2).encode())


RECORD_KIND = Kind("the record of an analysis", lambda path: Result.load(path.parent) is not None)
