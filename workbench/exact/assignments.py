"""Sum over every assignment of things to components, where each leaves a linear regression."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from workbench.exact.linear import GaussianIntercept, Solved
from workbench.exact.mixture import Gaussians, blocks, gaussian_given_settings, mixed_prediction
from workbench.exact.posterior import Posterior
from workbench.exact.settings import Prior, integrate_settings
from workbench.results import Array, NoReference, Prediction, Values

MOST_ASSIGNMENTS = 2**18
MOST_ELEMENTS = 2**25
NEGLIGIBLE = 1e-13  # the share of the mass that may be dropped


def all_assignments(things: int, components: int, elements_each: int) -> Array:
    """Return every assignment, as (assignments, things), unless there are too many to hold."""
    most = min(MOST_ASSIGNMENTS, MOST_ELEMENTS / elements_each)
    if components > 1 and things * np.log(components) > np.log(most) + 1e-9:
        raise NoReference(f"There are {components}^{things} assignments: too many to sum over.")
    if components == 1:
        return np.zeros((1, things), int)
    return np.arange(components**things)[:, None] // components ** np.arange(things) % components


def heaviest(log_masses: Array) -> tuple[Array, Array]:
    """Return the indices of the parts that matter, and their normalised weights."""
    weights = np.exp(log_masses - logsumexp(log_masses))
    kept = np.flatnonzero(weights > NEGLIGIBLE / len(weights))
    return kept, weights[kept] / weights[kept].sum()


@dataclass(frozen=True)
class Lines:
    """The coefficients of one line, or of several with `shape` (count,), as one Gaussian block.

    Each line has its weights and then, if it is learnt, its intercept less the prior's mean.
    """

    width: int
    intercept: float | GaussianIntercept
    shape: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.intercept, Prior):
            raise NoReference("The intercept's prior must be Normal for an exact answer.")

    @property
    def origin(self) -> float:
        given = self.intercept
        return given.mean if isinstance(given, GaussianIntercept) else given

    @property
    def level_sd(self) -> Array:
        """The intercept's prior sd: one value, or none."""
        return np.array(
            [self.intercept.sd] if isinstance(self.intercept, GaussianIntercept) else []
        )

    @property
    def size_each(self) -> int:
        return self.width + len(self.level_sd)

    @property
    def size(self) -> int:
        return self.size_each * int(np.prod(self.shape))

    @property
    def at(self) -> Any:
        return getattr(self.intercept, "at", None)

    def design(self, X: Array) -> Array:
        centred = X if self.at is None else X - self.at
        return np.column_stack([centred, np.ones((len(X), len(self.level_sd)))])

    def sites(self) -> tuple[dict[str, tuple[int, ...]], Array, Array]:
        """Return the sites' shapes, and the matrix and offset that give them from the block."""
        own = np.eye(self.size_each)
        maps = {"w": own[: self.width]}
        if self.at is not None:
            maps["centred_intercept"] = own[-1:]
        if len(self.level_sd):
            maps["intercept"] = self.design(np.zeros((1, self.width)))
        shapes = dict.fromkeys(maps, self.shape) | {"w": (*self.shape, self.width)}
        count = self.size // self.size_each
        matrix = np.vstack([np.kron(np.eye(count), each) for each in maps.values()])
        return shapes, matrix, self.origin * (np.arange(len(matrix)) >= count * self.width)

    def block(self, values: Values) -> Array:
        columns = [np.reshape(values["w"], (-1, self.width))]
        if len(self.level_sd):
            level = values["intercept" if self.at is None else "centred_intercept"]
            columns.append(np.reshape(level, (-1, 1)) - self.origin)
        return np.hstack(columns).ravel()


def sum_over_assignments(
    lines: Lines,
    log_priors: Array,
    solve: Callable[[Array, Array], Solved],
    noise_sd: float | Prior,
    gate: Array,
    rows: Callable[[Any], Array],
) -> Posterior:
    """Mix the Gaussians that `solve(assignments, noise sds)` gives, for paired arrays of each.

    A new observation takes each line with probability `gate`. `rows` checks new inputs.
    """
    count, size = len(log_priors), lines.size

    def solved(which: Array, noise: Array) -> Solved:
        parts = [solve(which[block], noise[block]) for block in blocks(len(which), 4 * size**2)]
        return Solved(*map(np.concatenate, zip(*parts, strict=True)))

    @functools.lru_cache(1)
    def given_noise(noise: float) -> Solved:
        return solved(np.arange(count), np.full(count, noise))

    def log_masses(noise: float) -> Array:
        return np.asarray(log_priors + given_noise(noise).log_evidence)

    def noise_of(values: Values) -> Array:
        return np.ravel(np.asarray(values.get("noise_sd", noise_sd)))

    nodes = integrate_settings(
        {"noise_sd": noise_sd} if isinstance(noise_sd, Prior) else {},
        lambda values: np.array([logsumexp(log_masses(each)) for each in noise_of(values)]),
        flops=count * (5e4 + 40 * size**3),
    )
    noises = noise_of(nodes.at(np.arange(len(nodes.weights))))
    given = np.array([log_masses(each) for each in noises])
    joint = given - logsumexp(given, axis=1, keepdims=True) + np.log(nodes.weights)[:, None]
    kept, weights = heaviest(joint.ravel())
    node, which = np.divmod(kept, count)
    shapes, matrix, offset = lines.sites()

    def gaussians(block: Array) -> Gaussians:
        if len(noises) == 1:
            mean, triangle, _ = (part[which[block]] for part in given_noise(noises[0]))
        else:
            mean, triangle, _ = solved(which[block], noises[node[block]])
        return Gaussians(mean, np.linalg.solve(triangle, np.eye(size)))

    def conditional(block: Array) -> Gaussians:
        mean, factor = gaussians(block)
        return Gaussians(mean @ matrix.T + offset, matrix @ factor)

    def log_density(values: Values) -> float:
        (noise,) = noise_of(values)
        mean, triangle, _ = given_noise(noise)
        scores = np.einsum("aij,aj->ai", triangle, lines.block(values) - mean)
        heights = np.log(np.abs(np.einsum("aii->ai", triangle)) / np.sqrt(2 * np.pi))
        masses = log_masses(noise)
        mixed = logsumexp(masses + np.sum(heights - scores**2 / 2, axis=1)) - logsumexp(masses)
        return float(mixed) + nodes.log_density(values)

    def mix(lines_at_rows: Array, shares: Array) -> Prediction:
        """Each of `lines_at_rows`, as (lines, rows, coefficients), is followed with its share."""
        flat = lines_at_rows.reshape(-1, size)
        means, variances = np.empty((2, len(weights), len(flat)))
        for block in blocks(len(weights), size * (size + len(flat))):
            mean, factor = gaussians(block)
            means[block] = mean @ flat.T + lines.origin
            variances[block] = np.sum((flat @ factor) ** 2, axis=-1)
        return mixed_prediction(
            np.outer(weights, shares).ravel(),
            means.reshape(-1, lines_at_rows.shape[1]),
            variances.reshape(-1, lines_at_rows.shape[1]),
            np.repeat(noises[node] ** 2, len(shares))[:, None],
        )

    def predict(new: Any) -> Prediction:
        each_line = np.kron(np.eye(len(gate)), lines.design(rows(new))).reshape(len(gate), -1, size)
        observation = mix(each_line, gate)
        if len(gate) == 1:
            return observation
        # Which line a new row takes is noise: its mean follows the gate's average of the lines.
        mean = mix(np.tensordot(gate, each_line, 1)[None], np.ones(1))
        return replace(
            observation,
            mean_sd=mean.mean_sd,
            quantiles=lambda at, of_mean: (mean if of_mean else observation).quantiles(at, of_mean),
        )

    parts = replace(nodes, nodes=nodes.nodes[node], weights=weights)
    method = f"a Gaussian for each of {count:,} assignments"
    posterior = gaussian_given_settings(method, shapes, parts, conditional)
    return replace(posterior, log_density=log_density, predict=predict)
