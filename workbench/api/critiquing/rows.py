"""Which rows of a long table to examine."""

from contextlib import suppress
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from workbench.api.base_fit import BaseFit
from workbench.results import Array, Values
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import terms_at

RUN = 10  # neighbouring rows, so that their correlation can be seen
ODDEST = 20


class Rows(NamedTuple):
    chosen: Array
    sampled: Array  # which of them were picked at random, and not for being odd
    data: Values | None = None  # of the chosen rows alone, if the story can be run on those


def choose_rows(fit: BaseFit, site: str, few_draws: Values, rows: int, most: int) -> Rows:
    """Random runs of rows, and those of all the table whose densities differ most between draws."""
    if rows <= most:
        return Rows(np.arange(rows), np.ones(rows, bool))
    starts = np.random.default_rng(0).choice(rows // RUN, most // RUN, replace=False)
    sample = np.ravel(RUN * starts[:, None] + np.arange(RUN))
    densities = over_draws(_log_density, (fit.model, fit.data, site), few_draws)
    if densities.shape[1] < rows:  # the rows share one density
        return Rows(np.sort(sample), np.ones(len(sample), bool))
    oddness = np.ptp(densities, axis=0).reshape(rows, -1).sum(axis=1)
    chosen = np.union1d(sample, np.argpartition(oddness, -ODDEST)[-ODDEST:])
    found = Rows(chosen, np.isin(chosen, sample))

    cut = {
        name: own[chosen] if isinstance(own, np.ndarray) and own.shape[:1] == (rows,) else own
        for name, own in fit.data.items()
    }
    with suppress(Exception):  # the story has sizes of its own, or a parameter for each row
        alone = over_draws(_log_density, (fit.model, cut, site), few_draws)
        whole = densities.reshape(len(alone), rows, -1)[:, chosen].reshape(alone.shape)
        if fit.sites[site].shape[0] == rows and np.allclose(alone, whole, rtol=1e-9):
            return found._replace(data=cut)
    return found


def _log_density(given: Any, draw: Values) -> Any:
    model, data, site = given
    return jnp.ravel(terms_at(model, data, draw)[site].log_density())
