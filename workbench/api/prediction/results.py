"""Average over the draws, into the kind of result that suits the predicted distribution."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from workbench.api.arguments import check_storage
from workbench.api.prediction.blocks import Blocks
from workbench.api.prediction.numbers import Mixture
from workbench.api.prediction.predictor import Draw, Predictor, class_count
from workbench.contract import Contract
from workbench.exact.mixture import mixed_prediction
from workbench.results import Array, Classification, Prediction, Values
from workbench.stories.batching import over_draws
from workbench.stories.evaluate import as_key, keys_from
from workbench.stories.terms import unwrap

MIXED_DRAWS = 1000


def predict(blocks: Blocks, classes: Array | None) -> Any:
    """`classes` holds a classifier's labels. Other categories are numbered from 0."""
    model = blocks.predictor.model
    if Contract(model).clean_predictive:
        return _mix_gaussians(blocks)
    if own := Contract(model).prediction:
        return own(**blocks.average(Predictor.distribution))
    family, count = blocks.inspect(_family)
    if classes is None and count is None:
        return Mixture(blocks, family).prediction()
    return _classify(blocks, np.arange(count or 0) if classes is None else classes)


def _family(predictor: Predictor, draw: Draw, rows: Values) -> tuple[Any, int | None]:
    family = unwrap(predictor.distribution(draw, rows))[0]
    return family, class_count(family)


def _classify(blocks: Blocks, classes: Array) -> Classification:
    chances = blocks.average(Predictor.probabilities)

    def simulate(seed: int, of_mean: bool) -> Array:
        if of_mean:
            return blocks.every_draw(Predictor.probabilities, chances.size)
        return classes[replace(blocks, seed=seed).every_draw(Predictor.observation, chances.size)]

    # Dividing by the total keeps rounding from taking a probability past 1.
    return Classification(chances / chances.sum(-1, keepdims=True), classes, simulate=simulate)


def _mix_gaussians(blocks: Blocks) -> Prediction:
    """For a model whose clean output is still uncertain given a draw. Such draws are costly and
    nearly alike, so each is computed once, and only about MIXED_DRAWS of them."""

    def clean(predictor: Predictor, draw: Draw, rows: Values) -> Any:
        return predictor.model.clean_predictive(draw.values, rows["X"], **predictor.data)

    def at(block: Array) -> Prediction:
        parts = np.stack(at_each_draw(block))
        parts = parts[:, :1] if np.all(parts == parts[:, :1]) else parts
        return mixed_prediction(np.full(parts.shape[1], 1 / parts.shape[1]), *parts)

    def simulate(seed: int, of_mean: bool) -> Array:
        def jointly(given: tuple[Predictor, Array], draw: Draw) -> jax.Array:
            predictor, X = given
            key, new = as_key(draw.key), predictor.model.new_outputs
            return new(key, draw.values, X, noisy=not of_mean, **predictor.data)

        size = blocks.draw_count * len(blocks.rows["X"])
        check_storage("The draws of this prediction", size, "predict fewer rows")
        draws = Draw(blocks.latent, keys_from(seed, blocks.draw_count))
        return np.asarray(over_draws(jointly, (blocks.predictor, blocks.rows["X"]), draws))

    few = blocks.some_draws(slice(None, None, max(1, blocks.draw_count // MIXED_DRAWS)))
    at_each_draw = few.at_each_draw(clean)
    return replace(Prediction.in_blocks(at, blocks.split()), simulate=simulate)
