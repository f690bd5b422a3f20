"""The models that take a table, and their settings as options."""

import dataclasses

from workbench import models

CLASSES = {
    "regression": "Regression",
    "linear": "LinearRegression",
    "rbf": "RBFRegression",
    "gp": "GaussianProcess",
    "logistic": "LogisticRegression",
    "sign": "SignClassifier",
    "mixture-prior": "MixturePriorRegression",
    "experts": "MixtureOfExperts",
    "network": "NeuralNetwork",
    "gaussian-mixture": "GaussianMixture",
    "exponential-mixture": "ExponentialMixture",
    "poisson-mixture": "PoissonMixture",
    "bernoulli-mixture": "BernoulliMixture",
}


def settings_of(name: str) -> list[str]:
    """This imports the model, and with it JAX."""
    if name == "regression":  # its other fields are learnt from the table
        return ["formula", "family", "priors", "order"]
    return [field.name for field in dataclasses.fields(getattr(models, CLASSES[name]))]


def option_for(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"
