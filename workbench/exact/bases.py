"""Regression on Gaussian bumps whose centres or widths are learnt (TOR-3).

Given the settings it is linear regression, so only they are integrated numerically.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.exact.linear import GaussianIntercept, Solved, solve
from workbench.exact.mixture import Gaussians, blocks, gaussian_given_settings, mixed_prediction
from workbench.exact.posterior import Posterior
from workbench.exact.settings import Prior, integrate_settings
from workbench.results import Array, Prediction, Values


def bumps_at(X: Array, centres: Array, alpha: Array) -> Array:
    """Φ, as (..., rows, centres). `centres` and `alpha` may lead with an axis of nodes."""
    alpha = np.broadcast_to(alpha, (*centres.shape[:-2], X.shape[1]))
    squares = (
        (X[:, column, None] - centres[..., None, :, column]) ** 2 / alpha[..., None, None, column]
        for column in range(X.shape[1])
    )
    return np.exp(-np.asarray(sum(squares)))


@dataclass
class LearntBases:
    """`settings` has centres, alpha, prior_sd, noise_sd and intercept.

    The weights' prior is N(0, prior_sd² L L'), where L is `prior_factor`.
    """

    X: Array
    y: Array
    settings: Mapping[str, Any]
    prior_factor: Array
    read_rows: Callable[[Any], Array]

    def __post_init__(self) -> None:
        width, self.intercept = len(self.prior_factor), None
        if isinstance(self.settings["intercept"], GaussianIntercept):  # it joins the weights
            self.intercept = self.settings["intercept"]
            self.settings = {**self.settings, "intercept": 0.0}
        self.size, self.sampled = width + bool(self.intercept), ["w"]
        self.shapes: dict[str, tuple[int, ...]] = {"w": (width,)}
        self.at, self.report = np.zeros(width), np.eye(self.size)
        if self.intercept and self.intercept.at is not None:
            self.at, self.shapes["centred_intercept"] = self.intercept.at, ()
            self.report = np.vstack([self.report, np.append(-self.at, 1)])
        if self.intercept:
            self.shapes["intercept"] = ()
            self.sampled.append(list(self.shapes)[1])
        self.cost = len(self.y) * (self.size + 1) * self.X.shape[1]

    def posterior(self) -> Posterior:
        priors = {name: v for name, v in self.settings.items() if isinstance(v, Prior)}
        nodes = integrate_settings(priors, self._log_evidence, 100 * self.cost * self.size + 1e4)
        weights = nodes.weights / nodes.weights.sum()

        def parts(chosen: Array) -> Any:
            return (nodes.at(chosen[block]) for block in blocks(len(chosen), self.cost))

        def conditional(chosen: Array) -> Gaussians:
            mean, triangle, _ = map(
                np.concatenate, zip(*map(self._solve, parts(chosen)), strict=True)
            )
            return Gaussians(mean @ self.report.T, self.report @ np.linalg.inv(triangle))

        def log_density(values: Values) -> float:
            mean, triangle, _ = self._solve({name: values[name][None] for name in priors})
            white = triangle[0] @ (np.hstack([values[name] for name in self.sampled]) - mean[0])
            log_normaliser = np.log(np.abs(np.diag(triangle[0])) / np.sqrt(2 * np.pi)).sum()
            return float(log_normaliser - white @ white / 2) + nodes.log_density(values)

        def at(rows: Array) -> Prediction:
            found = (self._at_rows(learnt, rows) for learnt in parts(np.arange(len(weights))))
            return mixed_prediction(weights, *map(np.concatenate, zip(*found, strict=True)))

        def predict(given: Any) -> Prediction:
            rows = self.read_rows(given)
            return Prediction.in_blocks(
                lambda b: at(rows[b]), list(blocks(len(rows), len(weights)))
            )

        mixed = gaussian_given_settings("closed-form Gaussian", self.shapes, nodes, conditional)
        return replace(mixed, log_density=log_density, predict=predict)

    def _each(self, learnt: Values, name: str) -> Array:
        """A setting at each node."""
        count, value = len(next(iter(learnt.values()))), self.settings[name]
        return learnt[name] if name in learnt else np.broadcast_to(value, (count, *np.shape(value)))

    def _design(self, learnt: Values, X: Array) -> Array:
        centres, alpha = self._each(learnt, "centres"), self._each(learnt, "alpha")
        features = bumps_at(X, centres, alpha.reshape(len(alpha), -1)) - self.at
        return np.concatenate([features, np.ones_like(features[..., :1])], -1)[..., : self.size]

    def _solve(self, learnt: Values) -> Solved:
        origin = self.intercept.mean if self.intercept else 0.0
        targets = self.y - origin - self._each(learnt, "intercept")[:, None]
        rows = np.concatenate([self._design(learnt, self.X), targets[..., None]], axis=-1)
        root, width = np.zeros((len(rows), self.size, self.size)), len(self.at)
        prior_sd, noise_sd = self._each(learnt, "prior_sd"), self._each(learnt, "noise_sd")
        root[:, :width, :width] = np.linalg.inv(self.prior_factor) / prior_sd[:, None, None]
        if self.intercept:
            root[:, -1, -1] = 1 / self.intercept.sd
        solved = solve(rows, len(self.y), root, np.zeros(root.shape[:2]), noise_sd)
        solved.mean[:, width:] += origin
        return solved

    def _log_evidence(self, learnt: Values) -> Array:
        cuts = blocks(len(next(iter(learnt.values()))), self.cost)
        parts = (self._solve({name: v[cut] for name, v in learnt.items()}) for cut in cuts)
        return np.concatenate([part.log_evidence for part in parts])

    def _at_rows(self, learnt: Values, rows: Array) -> tuple[Array, Array, Array]:
        (mean, triangle, _), design = self._solve(learnt), self._design(learnt, rows)
        return (
            (design @ mean[..., None])[..., 0] + self._each(learnt, "intercept")[:, None],
            np.sum(np.linalg.solve(triangle.mT, design.mT) ** 2, axis=1),
            self._each(learnt, "noise_sd")[:, None] ** 2,
        )
