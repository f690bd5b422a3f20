"""What the network experiments share: a table, and a random split of its rows."""

from pathlib import Path

import numpy as np

import workbench as wb
from workbench.analyses.runner.study import Study
from workbench.data import read_frame
from workbench.models.defaults.scales import Scale
from workbench.models.parts.inputs import encode_labels, read_labels, read_numbers
from workbench.results import Array, Status

FEWEST_ROWS = 40
MOST_INPUTS = 256
MOST_HELD_OUT = 2000


def read_labelled(study: Study) -> tuple[Array, Array]:
    """Inputs, and classes numbered from 0: from the user's file, or scikit-learn's digits."""
    from sklearn.datasets import load_digits

    X, labels = read_table(study, study.file) if study.file else load_digits(return_X_y=True)
    return X, encode_labels(read_labels("y", labels), None)[1]


def read_measured(study: Study) -> tuple[Array, Array]:
    """Inputs and a number: from the user's file, or scikit-learn's diabetes table."""
    from sklearn.datasets import load_diabetes

    X, y = read_table(study, study.file) if study.file else load_diabetes(return_X_y=True)
    return X, read_numbers("y", y)


def read_table(study: Study, path: Path) -> tuple[Array, Array]:
    """Return a file's inputs and its last column, the target."""
    *names, target = read_frame(path).columns
    table = wb.table(path, y=target, x=names)
    rows, columns = table["X"].shape
    if rows < FEWEST_ROWS or columns > MOST_INPUTS:
        raise ValueError(
            f"{path} has {rows:,} complete rows and {columns:,} inputs; this analysis needs at "
            f"least {FEWEST_ROWS} rows and at most {MOST_INPUTS} inputs."
        )
    study.say(repr(table))
    return table["X"], table["y"]


def standardised(values: Array, rows: Array) -> Array:
    """Each column in sds from its mean, both measured on these rows alone."""
    scale = Scale.of(values[rows])
    return np.asarray((values - scale.centre) / scale.spread)


def split_rows(rng: np.random.Generator, rows: int, most_training: int) -> list[Array]:
    """Return training and held-out rows. Training takes half, up to `most_training`."""
    training = min(rows // 2, most_training)
    return np.split(rng.permutation(rows)[: training + MOST_HELD_OUT], [training])


def finding(study: Study, words: str, holds: bool) -> None:
    """A claim about the usual data. On a user's file it is a question, and may go either way."""
    if study.file is None:
        study.claim(words, holds)
    else:
        study.say(f"{'Found' if holds else 'Not found'} in this file: {words}")


def expected(study: Study) -> tuple[Status, ...]:
    """The sampled networks are sized to mix on the usual data. On other data they may not."""
    return ("no-reference",) if study.file is None else ("no-reference", "inconclusive")
