"""A model's settings for a reader: by column name, and in words where they have any."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from workbench.api.base_fit import BaseFit
from workbench.api.reporting.glossary import meanings
from workbench.contract import Contract
from workbench.models.kernels import Factor, Product, Sum
from workbench.models.parts.linear import Centred
from workbench.models.parts.text import describe_setting
from workbench.report.page import Block, Facts, Paragraph, Table

# Settings, and fields of settings, that may hold a number for each column of X.
BY_COLUMN = {
    "prior_sd": "prior sd of its weight",
    "prior_scale": "prior sd of its weight, in noise sds",
    "gate_sd": "prior sd of its weight in the gate",
    "units": "unit of its weight",
    "at": "typical value",
    "mean_row": "typical value",
    "spread": "spread",
    "input_centre": "typical value",
    "input_spread": "spread",
}
IDLE_IN_A_KERNEL = {"name=''", "per_input=False", "units=1"}


def settings_blocks(fit: BaseFit) -> list[Block]:
    if not (settings := _fields(fit.model)):
        return []
    by_column: dict[str, Any] = {}
    # Where the weights are on bumps or hidden units, their count may equal the columns' by chance.
    on_inputs = "feature" in Contract(fit.model).dims.get("w", ("feature",))
    columns = (fit.columns or []) if on_inputs or "standardise" in settings else []

    def in_words(name: str, value: Any) -> str:
        if isinstance(value, np.ndarray) and name.endswith("_correlation"):
            return (
                "follows the inputs' own, so that the prior does not depend on how they are coded"
            )
        by_input = name in BY_COLUMN and (on_inputs or name.startswith("input_"))
        if by_input and isinstance(value, np.ndarray) and value.shape == (len(columns),):
            heading = BY_COLUMN[name]
            if not np.array_equal(by_column.setdefault(heading, value), value):
                by_column[heading := f"{heading}, for the gate"] = value
            return f"by input, under “{heading}” below"
        if isinstance(value, Centred):
            at = in_words("at", value.at)
            place = "the typical inputs" if at.startswith("by input") else at
            return f"{describe_setting(value.prior)}, as the prior of the output at {place}"
        if BY_COLUMN.keys() & (inner := _fields(value)).keys():
            return "; ".join(f"{key}: {in_words(key, part)}" for key, part in inner.items())
        return setting_text(value)

    facts: dict[str, str] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            facts |= {f"{name}: {key}": setting_text(part) for key, part in value.items()}
        else:
            facts[name] = in_words(name, value)
    for name, meaning in meanings(fit, settings.keys() - {"intercept"}).items():
        facts[name] += "" if facts[name].startswith("by input") else f", for {meaning}"
    words = "The settings, with defaults as they were resolved. A distribution is a prior."
    blocks: list[Block] = [Paragraph(words), Facts(facts)]
    if by_column:
        table = pd.DataFrame(by_column, pd.Index(columns, name="input")).map(describe_setting)
        blocks.append(Table.of("The priors, by input", table))
    return blocks


def setting_text(value: Any) -> str:
    """As `describe_setting`, but a kernel reads as the sum or product that was typed."""
    if isinstance(value, Sum):
        return f"{setting_text(value.left)} + {setting_text(value.right)}"
    if isinstance(value, Product):
        sides = (value.left, value.right)
        return " × ".join(
            f"({setting_text(s)})" if isinstance(s, Sum) else setting_text(s) for s in sides
        )
    if isinstance(value, Factor):
        given = (f"{name}={describe_setting(part)}" for name, part in _fields(value).items())
        return f"{type(value).__name__}({', '.join(g for g in given if g not in IDLE_IN_A_KERNEL)})"
    return describe_setting(value)


def settings_line(model: Any) -> str:
    return "; ".join(f"{name} = {setting_text(value)}" for name, value in _fields(model).items())


def _fields(value: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(value):
        return {}
    values = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {name: value for name, value in values.items() if value is not None}
