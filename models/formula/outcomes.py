"""A formula's left side as the story's observations, held to what its family can take."""

import numpy as np
import pandas as pd

from workbench.models.formula.expressions import Expression
from workbench.models.formula.values import as_labels, as_numbers, is_category, positions, refuse
from workbench.models.parts.inputs import MOST_CLASSES
from workbench.models.parts.regression.families import FAMILIES
from workbench.results import Array, Values

EVENTS = {"1": 1, "0": 0, "yes": 1, "no": 0, "true": 1, "false": 0}

type Classes = tuple[str | float, ...]


def check_outcome(outcome: Expression, family: str) -> None:
    if (outcome.operation == "p") != (family == "binomial"):
        raise ValueError(
            f"The outcome is {outcome.text} and the family is {family}, but p(successes, trials) "
            "and family='binomial' go together. For one trial a row, use 'bernoulli'."
        )
    if outcome.operation == "censored" and not FAMILIES[family].can_be_censored:
        able = ", ".join(name for name, each in FAMILIES.items() if each.can_be_censored)
        raise ValueError(f"{outcome.text} needs one of the families {able}; got {family}.")


def learn_classes(outcome: Expression, family: str, frame: pd.DataFrame) -> Classes:
    """The labels of a bernoulli or ordinal outcome, from lowest to highest."""
    classes: Classes
    if not is_category(outcome, frame):
        found = np.unique(as_numbers(outcome, frame)).tolist()
        classes = tuple(int(value) if value.is_integer() else value for value in found)
        if family == "bernoulli" and set(classes) <= {0, 1}:
            return (0, 1)
    else:
        labels = as_labels(outcome, frame)
        classes = tuple(labels.categories)
        if labels.categories.str.fullmatch(r"-?\d+").all() and not labels.ordered:
            classes = tuple(sorted(classes, key=int))
        elif family == "ordinal" and not labels.ordered:
            raise ValueError(
                f"{outcome.text} holds words, which have no order of their own. List them from "
                f"lowest to highest, as in order={list(classes[:10])}, or pass an ordered "
                "pandas Categorical."
            )
    most = 2 if family == "bernoulli" else MOST_CLASSES
    if not 2 <= len(classes) <= most:
        shown = ", ".join(map(str, classes[:5])) + ", …" * (len(classes) > 5)
        wanted = "two" if most == 2 else f"from 2 to {most}"
        raise ValueError(
            f"The {family} family needs {wanted} different values, but {outcome.text} has "
            f"{len(classes):,}: {shown}."
        )
    return classes


def trials_of(outcome: Expression, frame: pd.DataFrame) -> Values:
    """New rows need these too."""
    return {"trials": _counts(outcome.parts[1], frame)} if outcome.operation == "p" else {}


def observations(
    outcome: Expression, family: str, classes: Classes | None, frame: pd.DataFrame
) -> Values:
    if classes:
        return {"y": _class_positions(outcome, classes, frame)}
    observed = outcome.parts[0] if outcome.operation in ("p", "censored") else outcome
    if is_category(observed, frame):
        raise ValueError(
            f"The {family} family needs numbers, but {observed.text} holds labels such as "
            f"{frame[observed.text].iloc[0]!r}. Use the bernoulli or the ordinal family."
        )
    kind = FAMILIES[family].outcome
    y = (_counts if kind in ("count", "successes") else as_numbers)(observed, frame)
    if kind == "positive":
        refuse(y <= 0, observed, y, frame, f"but the {family} family needs positive values")
    if kind == "successes":
        name, trials = outcome.parts[1].text, trials_of(outcome, frame)["trials"]
        refuse(y > trials, observed, y, frame, f"so there are more successes than trials ({name})")
        if not trials.any():
            raise ValueError(f"There are no trials: {name} is 0 in every row.")
    if outcome.operation == "censored":
        return {"y": y, "event": _events(outcome.parts[1], frame)}
    return {"y": y}


def _counts(subject: Expression, frame: pd.DataFrame) -> Array:
    values = as_numbers(subject, frame)
    refuse(values < 0, subject, values, frame, "but a count cannot be negative")
    whole = values.round()  # arithmetic such as share * size may miss by a rounding error
    fractional = np.abs(values - whole) > 1e-9
    refuse(fractional, subject, values, frame, "but a count must be whole, not fractional")
    refuse(whole > 2**53, subject, values, frame, "which is too large for a count")
    return whole.astype(int)


def _events(subject: Expression, frame: pd.DataFrame) -> Array:
    labels = as_labels(subject, frame)
    seen = np.array([EVENTS.get(label.lower(), -1) for label in labels.categories])[labels.codes]
    why = (
        "but an event is true or 1 where the time was seen, and false or 0 where it was censored. "
        f"For another code, write a comparison, as in censored(time, {subject.text} == 2)"
    )
    refuse(seen < 0, subject, labels, frame, why)
    if not seen.any():
        raise ValueError(f"Every row is censored: {subject.text} is never true.")
    return np.asarray(seen)


def _class_positions(outcome: Expression, classes: Classes, frame: pd.DataFrame) -> Array:
    labels = as_labels(outcome, frame)
    names = tuple(each if isinstance(each, str) else f"{each:.15g}" for each in classes)
    found = positions(labels, names)
    refuse(found < 0, outcome, labels, frame, f"which is not in the order {', '.join(names)}")
    return found
