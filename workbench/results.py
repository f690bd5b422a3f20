"""Plain values that pass between the layers and out to users."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from workbench.progress import shown_as

if TYPE_CHECKING:
    import pandas as pd

type Array = NDArray[Any]
type Tensor = Any  # a NumPy array or, inside a story that is being traced, a JAX one
type Values = dict[str, Array]
type Data = Mapping[str, Any]
type Status = Literal["pass", "fail", "inconclusive", "no-reference"]
type Of = Literal["observation", "mean"]
type Simulator = Callable[[int, bool], Array]

STATUS_COLOURS = {
    "pass": "#00785A",
    "fail": "#B3261E",
    "inconclusive": "#8A6100",
    "no-reference": "#5B6470",
}
CRITIQUE_COLOURS = {"clear": "#44546A", "doubtful": "#8A6100"}  # clear is no pass, so not green


class NoReference(ValueError):
    """No exact answer exists, or it would cost too much. The message says which."""


class Prepared(NamedTuple):
    """A model with its defaults filled in, and the clean arrays that its story takes."""

    model: Any
    data: dict[str, Any]
    classes: Array | None = None  # a classifier's sorted labels; `y` holds their positions


class Symmetry(NamedTuple):
    """Sites whose first axis runs over components. Components of equal `kinds` can swap."""

    sites: tuple[str, ...]
    kinds: tuple[int, ...]


@dataclass(frozen=True)
class Prediction:
    """What a new observation will be at each row.

    `sd` includes the noise; `mean_sd` is the part that comes from the parameters.
    `quantiles(levels, of_mean)` gives one row for each level, and `simulate(seed, of_mean)` one for
    each posterior draw.
    """

    mean: Array
    sd: Array
    mean_sd: Array
    quantiles: Callable[[Array, bool], Array] = field(repr=False, compare=False)
    extrapolated: Array | None = None  # rows far outside the training range
    simulate: Simulator | None = field(default=None, repr=False, compare=False)

    @classmethod
    def in_blocks(cls, at: Callable[[Array], "Prediction"], blocks: Sequence[Array]) -> Self:
        """Join the predictions `at` each block of row numbers, holding only one at a time."""
        latest = functools.lru_cache(1)(lambda index: at(blocks[index]))

        def joined(read: Callable[["Prediction"], Any]) -> Array:
            return np.concatenate([read(latest(i)) for i in range(len(blocks))], axis=-1)

        mean, sd, mean_sd = joined(lambda part: (part.mean, part.sd, part.mean_sd))
        return cls(mean, sd, mean_sd, lambda *asked: joined(lambda part: part.quantiles(*asked)))

    @shown_as("finding intervals")
    def interval(self, probability: float = 0.9, *, of: Of = "observation") -> tuple[Array, Array]:
        """Return the lower and upper ends of the central interval."""
        lower, upper = self.quantiles(interval_levels(probability), _is_of_mean(of))
        return lower, upper

    def draws(self, seed: int = 0, *, of: Of = "observation") -> Array:
        """Return new observations, or their means, as (draw, row).

        A draw is one joint outcome of all the rows, so sums and differences of rows are right.
        """
        return _draws(self.simulate, seed, of)


@dataclass(frozen=True)
class Classification:
    """The probability of each class at each row, as (rows, classes)."""

    probabilities: Array
    classes: Array
    extrapolated: Array | None = None  # rows far outside the training range
    simulate: Simulator | None = field(default=None, repr=False, compare=False)

    @property
    def predicted(self) -> Array:
        """The most probable label, t*. None for a row with a missing input."""
        labels = self.classes[self.probabilities.argmax(axis=-1)]
        empty = np.isnan(self.probabilities).any(axis=-1)
        return np.where(empty, np.array(None), labels) if empty.any() else labels

    @property
    def error_probability(self) -> Array:
        """The chance that `predicted` is wrong, Δt*."""
        return np.asarray(1 - self.probabilities.max(axis=-1))

    def draws(self, seed: int = 0, *, of: Of = "observation") -> Array:
        """Return new labels as (draw, row), or with of="mean" each draw's probabilities."""
        return _draws(self.simulate, seed, of)


def interval_levels(probability: float) -> Array:
    """The levels of the two quantiles that bound a central interval."""
    if not (isinstance(probability, Real) and 0 < float(probability) < 1):
        raise ValueError(f"probability must lie between 0 and 1, got {probability!r}.")
    tail = (1 - probability) / 2
    return np.array([tail, 1 - tail])


def _is_of_mean(of: Of) -> bool:
    if of not in ("observation", "mean"):
        raise ValueError(f"of must be 'observation' or 'mean', got {of!r}.")
    return of == "mean"


@shown_as("simulating")
def _draws(simulate: Simulator | None, seed: int, of: Of) -> Array:
    if simulate is None:
        raise ValueError("An exact prediction has no draws. Use fit.predict(new).draws().")
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number, at least 0; got {seed!r}.")
    return simulate(int(seed), _is_of_mean(of))


class Evidence(NamedTuple):
    """The points behind one of a critique's findings, for its plot."""

    kind: Literal["means", "spreads", "series", "frequencies", "quantiles", "zeros", "rows"]
    x: Array
    y: Array
    labels: tuple[str, str]
    levels: Sequence[str] = ()  # if x holds positions among them
    is_date: bool = False  # if x holds days since 1970
    sets: Array | None = None  # for each point, its position among `set_names`
    set_names: Sequence[str] = ()


@dataclass(frozen=True)
class Resolution:
    """The smallest errors that a run would catch nine times in ten, in any one quantity."""

    mean_in_sds: float
    variance_percent: float

    def __str__(self) -> str:
        return (
            f"an error of {self.mean_in_sds:.2g} sd in a mean, "
            f"or {self.variance_percent:.3g}% in a variance"
        )


class Check(NamedTuple):
    """One comparison. `z` is its error in units of Monte Carlo error."""

    check: str
    quantity: str
    exact: float
    sampled: float
    mcse: float
    z: float
    passed: bool


@dataclass(frozen=True)
class Verdict:
    """Whether draws agree with the exact answer, and how small an error would have shown.

    `reasons` says why the status is not "pass"; `notes` hold whatever else a reader should know.
    """

    status: Status
    reference: str
    checks: tuple[Check, ...] = ()
    resolution: Resolution | None = None
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def table(self) -> "pd.DataFrame":
        """Every comparison, one a row."""
        import pandas as pd

        return pd.DataFrame(self.checks, columns=list(Check._fields))

    @property
    def headline(self) -> str:
        return {
            "pass": "The draws agree with the reference.",
            "fail": "The fit is wrong.",
            "inconclusive": "The draws are too unreliable to judge.",
            "no-reference": "The diagnostics are clean, but there is no reference to compare.",
        }[self.status]

    def raise_unless_passed(self, *, allow_no_reference: bool = False) -> None:
        """Raise AssertionError, with the printed verdict, unless the status is "pass".

        With `allow_no_reference`, clean diagnostics and score identities are enough.
        """
        __tracebackhide__ = True
        if self.status != "pass" and not (allow_no_reference and self.status == "no-reference"):
            raise AssertionError(str(self))

    def worst(self) -> list[tuple[Check, int, int]]:
        """For each kind of check: its worst comparison, how many passed and how many ran."""
        kinds: dict[str, list[Check]] = {}
        for check in self.checks:
            kinds.setdefault(check.check, []).append(check)
        return [
            (
                max(checks, key=lambda check: (not check.passed, abs(check.z))),
                sum(check.passed for check in checks),
                len(checks),
            )
            for checks in kinds.values()
        ]

    @property
    def assurance(self) -> str:
        """What the checks are worth, as a sentence. Empty unless they were all passed."""
        if self.resolution and self.status == "no-reference":
            return (
                f"Score identities would have caught {self.resolution}, in one parameter alone. "
                "They cannot see a lost mode."
            )
        caught = self.resolution and self.status == "pass"
        return f"This run would have caught {self.resolution}." if caught else ""

    @property
    def advice(self) -> str:
        """What to try after a failure. The reasons for an inconclusive verdict carry their own."""
        if self.status != "fail":
            return ""
        return (
            "Check that the story and the reference have the same priors, likelihood and data. "
            "If they do, suspect the draws: fit again with more chains, which search for more "
            "modes, and a higher target_accept."
        )

    @property
    def diagnostics_text(self) -> str:
        return ", ".join(
            f"{name} {value:.3f}" if name == "R-hat" else f"{name} {value:,.0f}"
            for name, value in self.diagnostics.items()
        )

    def worst_rows(self) -> list[tuple[str, ...]]:
        """`worst` as text, under a row of headings."""
        rows: list[tuple[str, ...]] = [
            ("check", "passed", "worst", "exact", "sampled", "error / MCSE")
        ]
        for check, passed, count in self.worst():
            z = "" if np.isnan(check.z) else f"{check.z:+.1f}"
            exact, sampled = f"{check.exact:.6g}", f"{check.sampled:.6g}"
            rows.append((check.check, f"{passed}/{count}", check.quantity, exact, sampled, z))
        return rows

    def __str__(self) -> str:
        lines = [f"{self.status.upper()}: {self.headline}"]
        lines += [f"  - {reason}" for reason in self.reasons]
        lines.append(f"Reference: {self.reference}")
        if self.checks:
            rows = self.worst_rows()
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            table = ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
            lines += ["", *table, ""]
        if self.assurance:
            lines.append(self.assurance)
        if self.diagnostics:
            lines.append(f"Diagnostics: {self.diagnostics_text}.")
        return "\n".join([*lines, *self.notes])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        """For notebooks, whose own styles apply."""

        def each(tag: str, texts: Iterable[str]) -> str:
            return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts if text)

        heading, *rows = ([cell or " " for cell in row] for row in self.worst_rows())
        body = "".join(f"<tr>{each('td', row)}</tr>" for row in rows)
        diagnostics = self.diagnostics_text and f"Diagnostics: {self.diagnostics_text}."
        return (
            f'<div style="border-left: 5px solid {STATUS_COLOURS[self.status]}; padding: 0 1em">'
            f"<p><b>{self.status.upper()}: {self.headline}</b> {self.assurance}</p>"
            + (f"<ul>{each('li', self.reasons)}</ul>" if self.reasons else "")
            + each("p", [self.advice, f"Reference: {self.reference}", diagnostics, *self.notes])
            + (f"<table><tr>{each('th', heading)}</tr>{body}</table>" if rows else "")
            + "</div>"
        )
