"""Time a gradient of a centred hierarchy as its groups grow: python -m benchmarks.groups"""

import time
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist

from benchmarks.speed.process import print_row
from workbench.runtime import cores_shared_by
from workbench.sampling.sampler import Sampler
from workbench.sampling.target import make_target

GROUPS = (200, 2000, 20_000)
ROWS_IN_A_GROUP = 4
DRAWS = 50


def answers_by_group(x: Any, group: Any, y: Any) -> None:
    mean, slope = (numpyro.sample(name, dist.Normal()) for name in ("mean", "slope"))
    sd = numpyro.sample("sd", dist.HalfNormal())
    with numpyro.plate("group", len(y) // ROWS_IN_A_GROUP):
        level = numpyro.sample("level", dist.Normal(mean, sd))
    numpyro.sample("y", dist.Bernoulli(logits=level[group] + slope * x), obs=y)


def main() -> None:
    rng = np.random.default_rng(0)
    print_row("Groups", "Gradients a draw", "CPU µs a gradient", "CPU s to start", heading=True)
    for groups in GROUPS:
        group = rng.permutation(groups * ROWS_IN_A_GROUP) % groups
        x = rng.normal(size=len(group))
        y = (rng.logistic(rng.normal(size=groups)[group] + x / 2) > 0).astype(int)
        began = time.process_time()
        with cores_shared_by(1):
            sampler = Sampler(make_target(answers_by_group, {"x": x, "group": group, "y": y}), 0, 1)
            started = time.process_time()
            steps = sampler.draw(DRAWS, retry=False).statistics["n_steps"]
        each = 1e6 * (time.process_time() - started) / (steps.sum() * sampler.settings["thinning"])
        print_row(f"{groups:,}", f"{steps.mean():.0f}", f"{each:,.0f}", f"{started - began:.0f}")


if __name__ == "__main__":
    main()
