"""Regressions on learnt features, whose output weights are Gaussian given those features.

Any move of a feature needs a matching move of the weights, so the posterior is a thin, curved
ridge. Here that move is made for NUTS, whose trajectories become up to ten times shorter.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from workbench.contract import vetted
from workbench.models.parts import layers
from workbench.models.parts.settings import Setting, setting
from workbench.models.shortcuts.gaussian_block import GaussianBlock
from workbench.models.shortcuts.story_priors import priors_of
from workbench.results import Array, Tensor

MOST_UNITS = 32  # in a network's last hidden layer; the cost grows with their square


@vetted
@dataclass(frozen=True)
class WhitenedOutputLayer:
    model: Any  # a NeuralNetwork

    def __call__(self, X: Tensor, y: Tensor) -> None:
        model, units = self.model, self.model.units(X.shape[1])
        given = {"w": jnp.zeros(model.shapes(X.shape[1])[-1]), "outputs": jnp.zeros(1)}
        values = {"prior_sd": model.prior_sd, "noise_sd": model.noise_sd}
        values |= priors_of(model, X.shape[1], given)
        h = model.last_hidden_layer(X, values)
        prior_sd, noise_sd = jnp.ravel(values["prior_sd"])[-1], values["noise_sd"]
        features = jnp.vstack([h.T, jnp.ones(len(h))]) * (units.output_spread * prior_sd)
        block = GaussianBlock.of(features, y - units.output_centre, noise_sd)
        standard = block.observe("y", len(y), noise_sd)
        numpyro.deterministic("w", prior_sd * standard)
        layers.record_outputs(units.output_centre + standard @ features)


@vetted
@dataclass(frozen=True)
class WhitenedBases:
    """An RBF regression with a learnt basis. A Gaussian intercept is one more weight."""

    model: Any
    prior_sd: Setting
    prior_factor: Array  # of the weights' prior covariance, which prior_sd multiplies

    def __call__(self, X: Tensor, y: Tensor) -> None:
        model, factor = self.model, self.prior_factor
        bumps = model.bumps(X, setting("centres", model.centres), setting("alpha", model.alpha))
        factor = setting("prior_sd", self.prior_sd) * (
            factor if factor.ndim == 2 else jnp.diag(factor)
        )
        noise_sd = setting("noise_sd", model.noise_sd)
        at, level = getattr(model.intercept, "at", 0.0), model.intercept
        level = getattr(level, "prior", level)
        features, gaussian = ((bumps - at) @ factor).T, isinstance(level, dist.Normal)
        if gaussian:
            features, offset = jnp.vstack([features, jnp.full(len(y), level.scale)]), level.loc
        else:
            offset = 0.0 if level is False else setting("intercept", level)
        standard = GaussianBlock.of(features, y - offset, noise_sd).observe("y", len(y), noise_sd)
        w = numpyro.deterministic("w", factor @ standard[: len(factor)])
        if gaussian:
            centred = numpyro.deterministic(
                "centred_intercept", offset + level.scale * standard[-1]
            )
            numpyro.deterministic("intercept", centred - jnp.sum(at * w))
