"""Signs of a broken fit that are cheap enough to look for after every run."""

import numpy as np

from workbench.checks.draws.diagnostics import DISAGREEING_RHAT
from workbench.results import Array, Values

MOST_SCALARS = 200  # of each site
FEWEST_DRAWS = 100  # a chain; with fewer, sound chains can seem to disagree


def alarm(draws: Values, latent: list[str], diverging: Array | None) -> str:
    """Say what is plainly wrong, if anything is. Sites are (chain, draw, ...)."""
    signs = (_sign(name, values, name in latent) for name, values in draws.items() if values.size)
    found = next(([sign] for sign in signs if sign), [])
    if diverging is not None and diverging.any():
        found.append(f"{diverging.sum():,} of {diverging.size:,} transitions diverged.")
    return (
        " ".join([*found, "Do not trust these draws; wb.verify(fit) says more."]) if found else ""
    )


def _sign(name: str, values: Array, must_move: bool) -> str | None:
    series = values.reshape(*values.shape[:2], -1)
    series = series[..., :: series.shape[2] // MOST_SCALARS + 1]
    if not np.isfinite(series).all():
        return f"The draws of {name} include NaN or infinity." if must_move else None
    if series.shape[1] < FEWEST_DRAWS:
        return None
    offsets = series - series[:, :1].astype(float)
    means = offsets.mean(axis=1)
    within = np.einsum("cdk,cdk->ck", offsets, offsets) / series.shape[1] - means**2
    if must_move and values.dtype.kind == "f" and not within.any(axis=1).all():
        return f"Chain {within.any(axis=1).argmin()} is frozen: its draws of {name} never change."
    between = np.var(series[:, 0] + means, axis=0) * len(series) / max(len(series) - 1, 1)
    apart = between > (DISAGREEING_RHAT**2 - 1) * within.mean(axis=0) + (1e-12 * series[0, 0]) ** 2
    return f"The chains disagree about {name}." if apart.any() else None
