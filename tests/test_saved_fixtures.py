"""Fits that earlier releases saved. They must always open, and are never written again."""

import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.stories.evaluate import log_joint

FOLDER = Path(__file__).parent / "saved"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.nc")), ids=lambda path: path.stem)
def test_it_has_the_density_and_the_predictions_that_it_had(path):
    fit, expected = wb.load(path), EXPECTED[path.stem]
    draws = {name: values[:2] for name, values in fit.latent_draws().items()}
    # A Gaussian process's f has a nearly singular prior, which loses digits.
    np.testing.assert_allclose(log_joint(fit.model, fit.data, draws), expected["log_joint"], 1e-5)
    predicted = next(
        iter(vars(fit.predict({name: own[:3] for name, own in fit.data.items()})).values())
    )
    np.testing.assert_allclose(predicted, expected["prediction"], rtol=1e-9)
