"""The sign classifier's posterior on the circle and on the sphere (KCL-3).

The planes w'x = 0 cut the sphere into cells. In a cell that misclassifies k of n rows the
likelihood is the constant ε^k (1 - ε)^(n - k), so every integral is a sum over cells.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.exact import simplices
from workbench.exact.mixture import blocks
from workbench.exact.posterior import Posterior
from workbench.exact.settings import Prior, integrate_settings
from workbench.results import Array, Classification, NoReference, Values

MOST_ROWS = 50_000
NEGLIGIBLE = 40.0  # nats below the evidence, at which a region is not cut further


def inseparable() -> ValueError:
    return ValueError(
        "The classes are not linearly separable, so with epsilon = 0 no weights can explain the "
        "labels. Allow for flipped labels: set epsilon above 0, or leave it out to learn it."
    )


def sign_posterior(
    X: Array,
    signs: Array,
    design: Callable[[Array], Array],
    epsilon: float | Prior,
    classes: Array,
    site: str,
) -> Posterior:
    """The posterior of the unit vector `site`, of ε if it is learnt, and of the Gaussian vector
    `v` whose direction `site` is. `design` turns rows of X into the vectors that it multiplies."""
    rows = simplices.unit(design(X) * signs[:, None])
    size = rows.shape[1]
    if size > 3:
        raise NoReference(f"Cells are summed for up to 3 weights, intercept included, not {size}.")
    if len(rows) > MOST_ROWS:
        raise NoReference(f"Cells are summed for up to {MOST_ROWS:,} rows.")
    rows = rows[rows.any(axis=1)]  # a zero row is a coin toss whatever the weights
    cells = _Cells.of(rows, epsilon)
    learnt = isinstance(epsilon, Prior)
    log_coins = -(len(X) - len(rows)) * np.log(2)

    counts, group = np.unique(cells.errors, return_inverse=True)
    group_shares = np.bincount(group, cells.shares)

    def log_masses(rates: Array) -> Array:
        return np.asarray(np.log(group_shares) + _log_likelihood(counts, len(rows), rates[:, None]))

    settings = integrate_settings(
        {"epsilon": epsilon} if isinstance(epsilon, Prior) else {},
        lambda at: special.logsumexp(log_masses(np.atleast_1d(at.get("epsilon", epsilon))), axis=1),
        flops=100 * len(counts),
    )
    rates = settings.nodes[:, 0] if learnt else np.array([epsilon])
    joint = settings.weights[:, None] * special.softmax(log_masses(rates), axis=1)  # (ε, errors)
    joint /= joint.sum()
    weights = cells.shares * (joint.sum(axis=0) / group_shares)[group]
    cell_rates = (rates @ joint / np.maximum(joint.sum(axis=0), 1e-300))[group]

    def sample(rng: np.random.Generator, count: int) -> Array:
        chosen = rng.choice(len(weights), count, p=weights)
        directions = simplices.draw_within(rng, cells.corners[chosen])
        drawn = np.empty((count, 1))
        for own in np.unique(group[chosen]):
            where, chances = group[chosen] == own, joint[:, own] / joint[:, own].sum()
            drawn[where, 0] = rng.choice(rates, where.sum(), p=chances)
        v = directions * np.sqrt(rng.chisquare(size, (count, 1)))
        return np.hstack([directions, drawn, v])[:, kept]

    def cdf(thresholds: Array) -> Array:
        below = np.full(thresholds.shape, np.nan)
        if learnt:
            below[:, kept == size] = settings.cdf(thresholds[:, kept == size])
        return below

    def log_density(values: Values) -> float:
        v, rate = values["v"], np.asarray(values.get("epsilon", epsilon))
        log_prior = -(v @ v + size * np.log(2 * np.pi)) / 2
        if isinstance(epsilon, Prior):
            log_prior += epsilon.log_density(rate[None])[0]
        errors = np.sum(rows @ v <= 0)
        return float(log_prior + _log_likelihood(errors, len(rows), rate) - settings.log_evidence)

    def predict(new: Array) -> Classification:
        """P(+1) = (1 + I) / 2, with I the posterior mean of (1 - 2ε) sgn(w'x)."""
        pull = weights * (1 - 2 * cell_rates)
        signal = np.array([cells.mean_signs(x) @ pull for x in simplices.unit(design(new))])
        return Classification(np.clip((1 + np.outer(signal, [-1, 1])) / 2, 0, 1), classes)

    mean, covariance = _moments(cells.corners, weights, cell_rates)
    covariance[size, size] = joint.sum(axis=1) @ (rates - mean[size]) ** 2
    mean, covariance = _with_gaussian_length(mean, covariance, size)
    # In one dimension the direction is a bare sign, often all but constant, and v speaks for it.
    shapes = ({site: (size,)} if size > 1 else {}) | {**settings.shapes, "v": (size,)}
    kept = np.flatnonzero([size > 1] * size + [learnt] + [True] * size)
    return Posterior(
        settings.describe(f"a sum over the cells of the {'sphere' if size == 3 else 'circle'}"),
        shapes,
        mean[kept],
        covariance[np.ix_(kept, kept)],
        sample,
        settings.log_evidence + log_coins,
        settings.error,
        cdf,
        log_density,
        predict,
    )


def _log_likelihood(errors: Array, rows: int, epsilon: Array | float) -> Array:
    return np.asarray(special.xlogy(errors, epsilon) + special.xlog1py(rows - errors, -epsilon))


@dataclass(frozen=True)
class _Cells:
    """Simplices that no row's plane crosses, with the number of rows that each misclassifies."""

    corners: Array
    errors: Array
    shares: Array

    @classmethod
    def of(cls, rows: Array, epsilon: float | Prior) -> "_Cells":
        """Likelihood falls as errors rise, so bounds on a region's errors bound its mass."""
        log_likelihood, least_evidence = _rough_log_likelihood(len(rows), epsilon), -np.inf

        def worthwhile(shares: Array, fewest: Array, most: Array) -> Array:
            nonlocal least_evidence
            with np.errstate(divide="ignore"):
                low, high = np.log(shares) + log_likelihood[[most, fewest]]
            least_evidence = max(least_evidence, low.max())
            return np.asarray(high > least_evidence - NEGLIGIBLE)

        corners, errors, _ = simplices.cut(simplices.orthants(rows.shape[1]), rows, worthwhile)
        if not len(corners):
            raise inseparable()
        shares = simplices.shares(corners)
        kept = worthwhile(shares, errors, errors)
        return cls(corners[kept], errors[kept], shares[kept])

    def mean_signs(self, x: Array) -> Array:
        """The average of sgn(w'x) over each cell."""
        heights = self.corners @ x
        signs = np.sign(heights.sum(axis=1))
        crossed = np.flatnonzero(heights.min(axis=1) * heights.max(axis=1) < 0)
        if len(crossed):
            pieces, behind, origins = simplices.cut(self.corners[crossed], x[None])
            signed = np.bincount(origins, simplices.shares(pieces) * (1 - 2 * behind))
            signs[crossed] = np.clip(signed / self.shares[crossed], -1, 1)
        return np.asarray(signs)


def _rough_log_likelihood(rows: int, epsilon: float | Prior) -> Array:
    """For 0 to `rows` errors, averaged over ε's prior. It only decides what is negligible."""
    errors = np.arange(rows + 1)
    if not isinstance(epsilon, Prior):
        return _log_likelihood(errors, rows, epsilon)
    fractions = special.expit(np.linspace(-16, 16, 641))
    rates = epsilon.lower + (epsilon.upper - epsilon.lower) * fractions
    log_prior = epsilon.log_density(rates) + np.log(fractions * (1 - fractions))
    return np.concatenate(
        [
            np.max(log_prior + _log_likelihood(block[:, None], rows, rates), axis=1)
            for block in blocks(len(errors), len(rates))
        ]
    )


def _moments(corners: Array, weights: Array, rates: Array) -> tuple[Array, Array]:
    """Of the direction and each cell's mean ε, about the heaviest cell so that no digits cancel."""
    origin = np.append(simplices.unit(corners[weights.argmax()].sum(axis=0)), 0.0)
    first, second = np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
    for chosen, points, masses in simplices.nodes(corners):
        own_rates = np.broadcast_to(rates[chosen, None, None], (*masses.shape, 1))
        offsets = (np.concatenate([points, own_rates], axis=-1) - origin).reshape(-1, len(origin))
        weighted = offsets.T * (masses * weights[chosen, None]).ravel()
        first += weighted.sum(axis=1)
        second += weighted @ offsets
    return origin + first, second - np.outer(first, first)


def _with_gaussian_length(mean: Array, covariance: Array, size: int) -> tuple[Array, Array]:
    """Append v = r w, where w is the first `size` scalars and r² is an independent χ²."""
    length = np.sqrt(2) * special.poch(size / 2, 0.5)
    w, across = mean[:size], length * covariance[:size]
    own = size * covariance[:size, :size] + (size - length**2) * np.outer(w, w)
    return np.append(mean, length * w), np.block([[covariance, across.T], [across, own]])
