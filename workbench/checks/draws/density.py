"""The check without sampling: log joint - log posterior = log evidence, at any point."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.contract import Story
from workbench.exact.posterior import Posterior
from workbench.results import Check, Values
from workbench.stories.evaluate import log_joint

POINTS = 6
NUDGE = 2.0**-50  # four units in the last place


def check_density(
    story: Story, data: Mapping[str, Any], exact: Posterior, points: Values
) -> list[Check]:
    """Compare the story's density with the exact posterior's at a few values of the latent sites.

    They must agree to rounding error, which is measured by nudging the last bits of each point.
    """
    assert exact.log_density is not None
    rng = np.random.default_rng(0)
    both = {}
    for name, values in points.items():
        chosen = values[np.linspace(0, len(values) - 1, POINTS).astype(int)].astype(float)
        both[name] = np.concatenate(
            [chosen, chosen * (1 + NUDGE * rng.choice([-1, 1], chosen.shape))]
        )
    joint = log_joint(story, data, both)
    posterior = np.array(
        [exact.log_density({name: v[i] for name, v in both.items()}) for i in range(2 * POINTS)]
    )
    with np.errstate(invalid="ignore"):
        moved = [np.diff(side.reshape(2, POINTS), axis=0) for side in (joint, posterior)]
        rounding = np.abs(np.nan_to_num(moved, posinf=0, neginf=0)).max()
        evidence = (joint - posterior)[:POINTS]
    tolerance = 1e-6 + 1e-10 * abs(exact.log_evidence) + 100 * rounding + exact.density_error
    return [
        Check(
            "log evidence",
            f"point {index}",
            exact.log_evidence,
            float(value),
            np.nan,
            np.nan,
            bool(abs(value - exact.log_evidence) <= tolerance),
        )
        for index, value in enumerate(evidence)
    ]
