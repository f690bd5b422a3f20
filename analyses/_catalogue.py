"""Find the analyses without importing them, which would import JAX."""

import ast
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    name: str
    title: str
    description: str
    topic: str

    @property
    def module(self) -> str:
        return f"workbench.analyses.{self.name.replace('-', '_')}"


def read_entry(script: Path) -> Entry:
    """The title is the docstring's first line, and the topic is the script's TOPIC."""
    tree = ast.parse(script.read_bytes())
    title, _, description = (ast.get_docstring(tree) or script.stem).partition("\n")
    assigned = (node for node in tree.body if isinstance(node, ast.Assign))
    topics = [ast.literal_eval(n.value) for n in assigned if ast.unparse(n.targets[0]) == "TOPIC"]
    name = script.stem.replace("_", "-")
    return Entry(name, title.rstrip("."), description.strip(), topics[0] if topics else "Other")


def catalogue() -> dict[str, Entry]:
    entries = map(read_entry, sorted(Path(__file__).parent.glob("[a-z]*.py")))
    return {entry.name: entry for entry in entries}
