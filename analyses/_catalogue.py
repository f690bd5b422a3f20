"""Find the analyses without importing them, which would import JAX."""

import ast
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent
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
    takes_data: bool  # whether it reads `study.file`
    script: Path


def read_entry(script: Path) -> Entry:
    """The title is the docstring's first line, and the topic is the script's TOPIC."""
    tree = ast.parse(script.read_bytes())
    title, _, description = (ast.get_docstring(tree) or script.stem).partition("\n")
    assigned = (node for node in tree.body if isinstance(node, ast.Assign))
    topics = [ast.literal_eval(n.value) for n in assigned if ast.unparse(n.targets[0]) == "TOPIC"]
    name = script.stem.replace("_", "-")
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    takes_data = any(ast.unparse(node) == "study.file" for node in attributes)
    topic = topics[0] if topics else "Other"
    return Entry(name, title.rstrip("."), description.strip(), topic, takes_data, script)


def catalogue() -> dict[str, Entry]:
    """Every analysis, in the order of TOPICS, which goes from quick and simple to slow."""
    entries = list(map(read_entry, sorted(FOLDER.glob("[a-z]*.py"))))
    order = [*TOPICS, *(entry.topic for entry in entries)]
    entries.sort(key=lambda entry: (order.index(entry.topic), entry.name != QUICKEST))
    return {entry.name: entry for entry in entries}
