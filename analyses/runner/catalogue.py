"""Find the analyses without importing them, which would import JAX."""

import ast
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parents[1]
QUICKEST = "linear-regression"  # goes first, so that a verdict soon appears
TOPICS = (
    "Regression",
    "Classification",
    "Gaussian processes",
    "Mixtures",
    "Neural networks",
    "Checking",
)


class Entry(NamedTuple):
    name: str
    title: str
    description: str
    topic: str
    takes_data: bool  # whether --data may give it a file
    script: Path


def read_entry(script: Path) -> Entry:
    """The title is the docstring's first line. The script declares TOPIC and TAKES_DATA."""
    tree = ast.parse(script.read_bytes())
    title, _, description = (ast.get_docstring(tree) or script.stem).partition("\n")
    declared = {
        ast.unparse(node.targets[0]): node.value.value
        for node in tree.body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    }
    topic, takes_data = str(declared.get("TOPIC", "Other")), bool(declared.get("TAKES_DATA"))
    name = script.stem.replace("_", "-")
    return Entry(name, title.rstrip("."), description.strip(), topic, takes_data, script)


def catalogue() -> dict[str, Entry]:
    """Every analysis, in the order of TOPICS, which goes from quick and simple to slow."""
    entries = list(map(read_entry, sorted(FOLDER.glob("[a-z]*.py"))))
    order = [*TOPICS, *(entry.topic for entry in entries)]
    entries.sort(key=lambda entry: (order.index(entry.topic), entry.name != QUICKEST))
    return {entry.name: entry for entry in entries}
