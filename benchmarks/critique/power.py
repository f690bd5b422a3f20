"""How often a planted misfit is found and named first, and how often its advice clears it."""

from typing import Any

import numpy as np

import workbench as wb
from benchmarks.critique.misfits import MISFITS, Misfit, fitted
from benchmarks.speed.process import print_row


def trial(misfit: Misfit, seed: Any, verbose: bool) -> tuple[bool, bool, bool]:
    frame = misfit.table(seed)
    others = frame[list(misfit.others)] if misfit.others else None
    wrong, right = (
        wb.critique(fitted(model, frame, chains=2), others).findings
        for model in (misfit.wrong, misfit.right)
    )
    named = bool(wrong) and all(words in wrong[0] for words in misfit.words)
    if verbose and (right or not named):
        print(seed, "wrong:", wrong if not named else "", "right:", right)
    return bool(wrong), named, not right


def run(options: Any) -> None:
    print_row("Misfit", "Doubtful", "Named first", "Clear after the advice", heading=True)
    for at, (name, misfit) in enumerate(MISFITS.items()):
        if not options.only or name in options.only:
            seeds = ([options.seed, at, repeat] for repeat in range(options.repeats))
            print_row(name, *np.sum([trial(misfit, s, options.verbose) for s in seeds], axis=0))
    print(f"\nEach is out of {options.repeats}.")
