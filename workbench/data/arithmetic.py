"""Whether a row's numbers are statistics of other rows. NaN stands for a cell with no number."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.results import Array

type Statistic = Callable[[Array], float]

SAMPLE_ROWS = 1_000
QUARTILES = (0.25, 0.5, 0.75)


class Numbers:
    """The numeric columns of a table."""

    def __init__(self, columns: Sequence[Array]) -> None:
        self.columns = columns
        self._whole = _sums_and_counts(columns)

    def rows(self, start: int, stop: int) -> Array:
        values = np.array([column[start:stop] for column in self.columns]).T
        return np.where(np.isfinite(values), values, np.nan)

    def row(self, row: int) -> Array:
        return self.rows(row, row + 1)[0]

    def statistic(self, function: Statistic, data: range) -> Array:
        columns = (column[data.start : data.stop] for column in self.columns)
        present = (column[np.isfinite(column)] for column in columns)
        return np.array([function(values) if len(values) > 1 else np.nan for values in present])

    def sums_and_means(self, data: range) -> tuple[Array, Array]:
        if len(data) <= SAMPLE_ROWS:
            sums, counts = _sums_and_counts(self.rows(data.start, data.stop).T)
        else:  # most of the table, so it is quicker to take the rest away
            rest = np.vstack([self.rows(0, data.start), self.rows(data.stop, len(self.columns[0]))])
            sums, counts = self._whole - _sums_and_counts(rest.T)
        return sums, sums / np.maximum(counts, 1)

    def running_totals(self, data: range) -> list[int]:
        """The early rows in which at least half of the numbers add up those above them."""
        values = self.rows(data.start, min(data.stop, SAMPLE_ROWS))
        adding = agree(values, np.nancumsum(values, axis=0) - values) & (values != 0)
        enough = adding.any(axis=1) & (2 * adding.sum(axis=1) >= np.isfinite(values).sum(axis=1))
        return (data.start + np.flatnonzero(enough)).tolist()

    def chances(self, row: int, data: range) -> Array:
        """Roughly how likely a row of data is to show each of this row's numbers.

        Each column is taken as Cauchy, so that skewed data is no surprise. A number that other
        rows also hold gets 1.
        """
        values = self.row(row)
        sample = self.rows(data.start, min(data.stop, data.start + SAMPLE_ROWS))
        low, centre, high = np.nanquantile(np.vstack([sample, np.nan_to_num(values)]), QUARTILES, 0)
        width = 2 * _tolerance(values)
        scale = np.maximum((high - low) / 2, width)
        chance = width / (np.pi * scale * (1 + ((values - centre) / scale) ** 2))
        return np.where((sample == values).any(axis=0), 1.0, chance)


def agree(shown: Array, exact: Array) -> Array:
    """Whether each number is the exact one, rounded to as many places as it shows."""
    return np.asarray(np.abs(shown - exact) <= _tolerance(shown))


def _tolerance(shown: Array) -> Array:
    half_unit = np.zeros_like(shown)
    for places in range(12, -1, -1):
        half_unit[np.round(shown, places) == shown] = 0.5 * 10.0**-places
    return np.asarray(half_unit + 1e-9 * np.abs(shown))


def _sums_and_counts(columns: Sequence[Array] | Array) -> Array:
    def of(column: Array) -> tuple[float, int]:
        if np.isfinite(total := column.sum()):  # so nothing is missing
            return total, len(column)
        present = np.isfinite(column)
        return column.sum(where=present), int(np.count_nonzero(present))

    return np.array([of(column) for column in columns]).T
