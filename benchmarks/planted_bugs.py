"""Plant bugs in stories, exact forms and samplers, and see which checks catch them.

    python benchmarks/planted_bugs.py [--seed N] [--only TEXT]

Prints a Markdown table. Exits 1 if the verdict passes a bug, or does not pass a control.
"""

import argparse
import sys

import _bugs_in_models
import _bugs_in_samplers
import numpy as np
from _bugs import Trial

import workbench as wb
from workbench.api.datatree import read_draws
from workbench.checks.draws.diagnostics import FEWEST_EFFECTIVE, LARGEST_RHAT, diagnose
from workbench.exact.posterior import stack

BUGS = [*_bugs_in_models.BUGS, *_bugs_in_samplers.BUGS]
TOLERANCE = 0.1


def usual_checks(trial: Trial) -> tuple[bool, bool]:
    """Whether R-hat or ESS objects, and whether a mean or an sd is over 10% out."""
    draws, labels, _ = read_draws(getattr(trial.draws, "idata", trial.draws))
    figures = diagnose(draws, None, labels).figures
    ess = min(figures["bulk ESS"], figures["tail ESS"])
    flat, mean = stack(trial.exact.shapes, draws), trial.exact.flat_mean
    sd = np.sqrt(np.diag(trial.exact.covariance))
    # A mean near zero is held to a tenth of its sd, since a tenth of itself is beyond reach.
    errors = [
        np.abs(flat.mean(axis=(0, 1)) - mean) / np.maximum(np.abs(mean), sd),
        np.abs(flat.std(axis=(0, 1)) / sd - 1),
    ]
    return figures["R-hat"] > LARGEST_RHAT or ess < FEWEST_EFFECTIVE, np.max(errors) > TOLERANCE


def evidence(verdict: wb.Verdict) -> str:
    """The first two kinds of comparison that failed, or else the start of the first reason."""
    kinds = list(dict.fromkeys(check.check for check in verdict.checks if not check.passed))
    return ", ".join(kinds[:2]) or "".join(verdict.reasons[:1]).split(",")[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the rows whose place or name has this text")
    options = parser.parse_args()

    print("| Where | Bug | R-hat and ESS | 10% tolerance | Our verdict | Shown by |")
    print("|---|---|---|---|---|---|")
    caught, wrong = [], []
    for bug in (bug for bug in BUGS if options.only in f"{bug.place} {bug.name}"):
        trial = bug.run(options.seed)
        verdict = wb.verify(trial.draws, trial.exact, **trial.options)
        usual, objected = usual_checks(trial), verdict.status in ("fail", "inconclusive")
        words = ("quiet", "false alarm") if bug.control else ("missed", "caught")
        cells = [bug.place, bug.name, *(words[bool(flag)] for flag in usual), f"`{verdict.status}`"]
        print(f"| {' | '.join(cells)} | {evidence(verdict)} |", flush=True)
        if not bug.control:
            caught.append((*usual, objected))
        if objected == bug.control:
            wrong.append(f"{bug.place}: {bug.name}")
    totals = (f"{count} of {len(caught)}" for count in np.reshape(caught, (-1, 3)).sum(0, int))
    print(f"| | **Bugs caught** | {' | '.join(totals)} | |")
    for name in wrong:
        print(f"Wrong verdict for {name}", file=sys.stderr)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
