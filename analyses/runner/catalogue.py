"""Find the analyses without importing them, which would run them."""

import ast
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = Path(__file__).parents[1]
QUICKEST = "linear-regression"  # goes first, so that a verdict soon appears
FIRST_FIVE = (QUICKEST, "rbf-regression", "sign-classifier", "gaussian-process", "mixture-prior")
TOPICS = (
    "Regression",
    "Classification",
    "Gaussian processes",
    "Mixtures",
    "Neural networks",
    "Checking",
)
SHEETS = {
    "KCL": "King's College London, Advanced Neural Networks (2010)",
    "TOR": "Toronto, CSC2515, assignment 2",
    "WS": "Machine Learning Worksheet 4",
    "CAM": "Cambridge, Engineering Tripos 4F10 (2019)",
    "OX": "Oxford, SMLDM, problem sheet 6 (2014)",
}


class Entry(NamedTuple):
    name: str
    title: str
    description: str
    topic: str
    takes_data: bool  # whether --data may give it a file
    script: Path
    questions: tuple[str, ...] = ()  # ids, such as KCL-3

    @property
    def sheets(self) -> list[str]:
        own = dict.fromkeys(question.partition("-")[0] for question in self.questions)
        return [SHEETS.get(sheet, sheet) for sheet in own]


def read_entry(script: Path) -> Entry:
    """The docstring gives the title, then a paragraph for the gallery. Constants give the rest."""
    tree = ast.parse(script.read_bytes(), script)
    title, _, rest = (ast.get_docstring(tree) or script.stem).partition("\n")
    declared: dict[str, Any] = {}
    for node in tree.body:
        if isinstance(node, ast.Assign):
            with suppress(ValueError, TypeError):  # it is not a constant
                declared[ast.unparse(node.targets[0])] = ast.literal_eval(node.value)
    return Entry(
        script.stem.replace("_", "-"),
        title.rstrip("."),
        " ".join(rest.strip().partition("\n\n")[0].split()),
        str(declared.get("TOPIC", "Other")),
        bool(declared.get("TAKES_DATA")),
        script,
        tuple(declared.get("QUESTIONS", ())),
    )


def catalogue() -> dict[str, Entry]:
    """Every analysis: the first five, then by TOPICS, which go from quick and simple to slow."""
    entries = list(map(read_entry, sorted(FOLDER.glob("[a-z]*.py"))))
    order = [*FIRST_FIVE, *TOPICS, *(entry.topic for entry in entries)]
    entries.sort(key=lambda e: order.index(e.name if e.name in FIRST_FIVE else e.topic))
    return {entry.name: entry for entry in entries}
