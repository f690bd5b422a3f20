"""What a model may offer beside its story. This is the only place that reads it.

A model is any callable NumPyro story. `Contract(model).exact` is its `exact` method, or the
default below if it has none. docs/adding-a-model.md explains each member.

There is one rule for subclasses. One that overrides `__call__` tells a new story, so it loses
every inherited member that restates the old one. It keeps those that describe the data, and
`exact`, against which the new story is then checked.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.exact.posterior import Posterior
from workbench.results import Array, Prepared, Symmetry, Values

type Story = Callable[..., object]  # takes the data as keywords, and calls numpyro.sample
type Method[T] = Callable[..., T] | None  # it takes the data as keywords, after any other arguments

_VETTED: set[type] = set()


class Reads(NamedTuple):
    """The columns of a table that a model names."""

    target: str  # what to call the outcome
    outcomes: tuple[str, ...]
    inputs: tuple[str, ...]  # all that new rows need
    categories: tuple[str, ...]  # these hold labels, even if they are numbers
    groups: tuple[str, ...]  # so do these, and new rows may bring new ones


class Member[T]:
    """A member of the contract, and its value for a model that does not offer it."""

    def __init__(self, default: T, *, restates_story: bool = True) -> None:
        self.default, self.restates_story = default, restates_story

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, contract: "Contract | None", owner: type) -> T:
        assert contract is not None
        if self.restates_story and _is_outdated(type(contract.model), self.name):
            return self.default
        return getattr(contract.model, self.name, self.default)


@dataclass(frozen=True)
class Contract:
    model: Any

    # The data
    prepare = Member[Method[Prepared]](None, restates_story=False)
    by_row = Member[Sequence[str]](("X", "y"), restates_story=False)
    any_width = Member(False, restates_story=False)
    intercept = Member[object](True, restates_story=False)  # if False, no level is a baseline
    dims = Member[Mapping[str, tuple[str, ...]]]({}, restates_story=False)
    dim_labels = Member[Mapping[str, Sequence[Any]]]({}, restates_story=False)
    identified = Member[Sequence[str] | None](None, restates_story=False)
    many_modes = Member(False, restates_story=False)  # if True, no weighted reference is sought
    exact = Member[Method[Posterior]](None, restates_story=False)

    # For a model that takes a table's columns by name
    named_columns = Member[Reads | None](None, restates_story=False)
    learn_design = Member[Method[tuple[Story, Values]]](None, restates_story=False)
    design_rows = Member[Method[Values]](None, restates_story=False)
    baseline_levels = Member[Sequence[str]]((), restates_story=False)
    class_scores = Member[Array | None](None, restates_story=False)
    in_new_group = Member[Method[Array]](None, restates_story=False)

    # For the reader
    printed_lines = Member[Sequence[str]](())
    summarised = Member[Sequence[str] | None](None)
    mathematics = Member[Sequence[str]](())
    notes = Member[Method[Sequence[str]]](None)
    symmetry = Member[Symmetry | None](None)

    # For an automatic reference: a story with the costly sites integrated out
    marginal = Member[Story | None](None)

    # Predictions, for one draw, where running the story at new rows is not enough
    predictive = Member[Method[Any]](None)
    clean_predictive = Member[Method[tuple[Any, ...]]](None)
    new_outputs = Member[Method[Any]](None)
    weighted_outputs = Member[Method[tuple[Any, Any]]](None)
    prediction = Member[Method[Any]](None)
    with_new_groups = Member[Method[tuple[Values, Values]]](None)
    pointwise = Member[Method[Any]](None)
    replicate = Member[Method[Any]](None)

    # Help for the sampler. Where there is a shortcut, the rest belong to the story that it returns.
    shortcut = Member[Method[tuple[Story, dict[str, Any]] | None]](None)
    stand_in = Member[Method[None]](None)
    propose = Member[Method[tuple[dict[str, Any], Any]]](None)
    proposals = Member[Method[int]](None)
    swaps = Member[Method[int]](None)
    starts = Member[Method[list[dict[str, Any]]]](None)
    whitened = Member(False)
    complete = Member[Method[dict[str, Any]]](None)
    log_completion = Member[Method[Any]](None)

    @classmethod
    def members(cls) -> list[str]:
        return [name for name, value in vars(cls).items() if isinstance(value, Member)]

    @property
    def name(self) -> str:
        return str(getattr(self.model, "__name__", type(self.model).__name__))

    @property
    def helps_sampler(self) -> bool:
        helps = (self.shortcut, self.stand_in, self.propose, self.starts, self.complete)
        return any(helps) or self.whitened

    @property
    def can_predict(self) -> bool:
        """False for a subclass that changed a story which cannot simply be run at new rows."""
        return self.predictive is not None or not hasattr(self.model, "predictive")


def _is_outdated(kind: type, name: str) -> bool:
    """Whether a class inherits this member from one whose story it has since replaced."""
    owner = next((each for each in kind.__mro__ if name in vars(each)), kind)
    stories = [each for each in kind.__mro__ if "__call__" in vars(each)]
    # A base class with no story of its own speaks for the first one that is told beneath it.
    told = [each for each in stories if issubclass(owner, each)] or stories[-1:]
    return told[:1] != stories[:1]


def vetted[T](kind: type[T]) -> type[T]:
    """Declare that a class reads no globals, and that its data is checked before it is used.

    Its story then need not be traced and linted again on every fit. Subclasses are not vetted.
    """
    _VETTED.add(kind)
    return kind


def is_vetted(kind: type) -> bool:
    return kind in _VETTED
