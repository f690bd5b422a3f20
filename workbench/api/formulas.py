"""A file or a data frame, as the arguments of a model that names its own columns."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from workbench.contract import Contract, Story
from workbench.data.cells import NoSuchColumn
from workbench.data.named import read_named
from workbench.data.table import Table
from workbench.progress import shown_as
from workbench.results import Values


@dataclass(frozen=True, eq=False, repr=False)
class FormulaTable(Table):
    """A Table with all of its model's arguments."""

    arguments: Values = field(default_factory=dict)
    names: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return list(self.names)

    def __getitem__(self, key: str) -> Any:
        return self.arguments[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arguments)


@shown_as("reading")
def read_for(
    model: Story, source: Any, reading: dict[str, Any], *, observed: bool
) -> tuple[Story, FormulaTable]:
    """Return the model once it has learnt its design from the table, and the table."""
    contract = Contract(model)
    reads, learn = contract.named_columns, contract.learn_design
    assert reads is not None
    assert learn is not None
    if source is None or isinstance(source, Table):
        raise TypeError(
            f"{contract.name} takes a file's path or a data frame, and reads the columns that its "
            "formula names. Options for reading go beside it: wb.fit(model, path, missing='?')."
        )
    options = inspect.getfullargspec(read_named).kwonlyargs
    for name in (name for name in reading if name not in options):
        raise TypeError(f"Unexpected option {name!r}. Those for reading are {', '.join(options)}.")
    try:
        rows = read_named(source, *reads, **reading)
    except NoSuchColumn:
        if observed:
            raise
        rows = read_named(source, *reads._replace(outcomes=()), **reading)
    model, arguments = learn(rows.frame)
    table = FormulaTable(
        arguments["X"],
        arguments.get("y"),
        *rows[1:],
        inputs={entry.name: entry.plain(rows.frame[entry.name]) for entry in rows.encoding.inputs},
        arguments=arguments,
        names=tuple(Contract(model).dim_labels["feature"]),
    )
    return model, table
