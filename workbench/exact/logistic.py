"""Logistic and softmax regression by quadrature, for up to three unknowns."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from scipy import linalg, special

from workbench.exact.mixture import blocks
from workbench.exact.posterior import Posterior, stack, unstack
from workbench.exact.quadrature import MOST_COORDINATES
from workbench.exact.settings import Prior, integrate_settings
from workbench.results import Array, Classification, NoReference, Values

FLOPS_PER_LOGIT = 200  # an exponential and a logarithm


def logistic_posterior(
    X: Array,
    y: Array,
    classes: Array,
    clean_rows: Callable[[Array], Array],
    settings: Mapping[str, float | Array | Prior],
    at: Array | None,
    correlation: Array | None = None,
) -> Posterior:
    """`settings` holds prior_sd, epsilon and intercept, each fixed or learnt.

    Given `at`, the intercept's prior is on `centred_intercept`, the logit at those inputs.
    `correlation` is the Cholesky factor of the weights' prior correlation.
    """
    count, columns = len(classes), X.shape[1]
    outputs = () if count == 2 else (count,)
    level = "intercept" if at is None else "centred_intercept"
    origin = np.zeros(columns) if at is None else at
    named = {level if name == "intercept" else name: value for name, value in settings.items()}
    sds = named["prior_sd"]
    sds = np.broadcast_to(sds.typical if isinstance(sds, Prior) else sds, columns)
    infinity = np.asarray(np.inf)
    # The site w is integrated as u, with w = factor u, so that no thin ridge has to be found.
    factor = np.diag(sds) @ (np.eye(columns) if correlation is None else correlation)
    log_volume = math.prod(outputs) * float(np.log(np.diag(factor)).sum())
    # The weights' Gaussian may depend on a learnt sd, so it joins the likelihood below.
    spread = np.ones((columns, *outputs))
    flat = Prior(lambda w: np.zeros(len(w)), spread.shape, -infinity, infinity, 0 * spread, spread)
    priors = {"w": flat} | {name: v for name, v in named.items() if isinstance(v, Prior)}
    unknowns = sum(math.prod(prior.shape) for prior in priors.values())
    if unknowns > MOST_COORDINATES:
        raise NoReference(f"Quadrature takes up to {MOST_COORDINATES} unknowns, not {unknowns}.")

    def by_point(values: Values, name: str) -> Array:
        given = values[name] if name in values else np.asarray(named[name])[None]
        return given.reshape(len(given), -1)

    def log_chances(values: Values, rows: Array, labels: Array) -> Array:
        """Of each row's label, as (points, rows)."""
        u = values["w"].reshape(len(values["w"]), columns, -1)
        logits = u.mT @ ((rows - origin) @ factor).T + by_point(values, level)[..., None]
        if count == 2:
            clean = special.log_expit(logits[:, 0] * (2 * labels - 1))
        else:
            clean = special.log_softmax(logits, axis=1)[:, labels, np.arange(len(rows))]
        epsilon = by_point(values, "epsilon")
        if not epsilon.any():
            return np.asarray(clean)
        kept = np.exp(clean)
        return np.asarray(np.log((1 - epsilon) * kept + epsilon * (1 - kept) / (count - 1)))

    def log_likelihood(values: Values) -> Array:
        u, sd = values["w"], (by_point(values, "prior_sd") / sds)[..., None]
        scores = u.reshape(len(u), columns, -1) / sd
        total = -np.sum(scores**2 / 2 + np.log(sd * np.sqrt(2 * np.pi)), axis=(1, 2))
        for block in blocks(len(u), len(X) * count):
            total[block] += log_chances({n: v[block] for n, v in values.items()}, X, y).sum(axis=1)
        return np.asarray(total)

    joint = integrate_settings(priors, log_likelihood, FLOPS_PER_LOGIT * len(X) * (count - 1))
    weights, values = joint.weights / joint.weights.sum(), unstack(joint.shapes, joint.nodes)

    def predict(new: Array) -> Classification:
        rows = clean_rows(new)
        chances = np.empty((len(rows), count))
        for block in blocks(len(rows), len(weights) * count):
            for label in range(count):
                own = log_chances(values, rows[block], np.full(len(block), label))
                chances[block, label] = weights @ np.exp(own)
        return Classification(chances, classes)

    # Every site is a linear function of the coordinates that were integrated.
    shapes, axes = dict(joint.shapes), unstack(joint.shapes, np.eye(joint.nodes.shape[1]))
    axes["w"] = np.einsum("ij,aj...->ai...", factor, axes["w"])
    if at is not None:
        shapes["intercept"] = outputs
        axes["intercept"] = axes[level] - np.tensordot(axes["w"], at, (1, 0))
    to_sites = stack(shapes, axes)
    mean = weights @ joint.nodes
    offsets = (joint.nodes - mean) @ to_sites

    def cdf(thresholds: Array) -> Array:
        assert joint.grid is not None
        below = np.empty(thresholds.shape)
        below[:, : len(mean)] = joint.cdf(thresholds[:, : len(mean)])
        for site in (*range(spread.size), *range(len(mean), len(to_sites.T))):
            below[:, site] = joint.grid.cdf(to_sites[:, site], thresholds[:, site])
        return below

    def log_density(values: Values) -> float:
        u = linalg.solve_triangular(factor, values["w"], lower=True)
        return joint.log_density(values | {"w": u}) - log_volume

    return Posterior(
        f"quadrature over {' and '.join(joint.shapes)}",
        shapes,
        mean @ to_sites,
        offsets.T * weights @ offsets,
        lambda rng, draws: joint.nodes[rng.choice(len(weights), draws, p=weights)] @ to_sites,
        joint.log_evidence,
        joint.error,
        cdf,
        log_density,
        predict,
    )
