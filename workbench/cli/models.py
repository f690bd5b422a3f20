"""The models that take a table, and their settings, read from source so as not to import JAX."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

from workbench import models

CLASSES = {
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


class Model(NamedTuple):
    module: str
    kind: str
    settings: list[str]


def table_models() -> dict[str, Model]:
    names = {kind: name for name, kind in CLASSES.items()}
    found = {}
    for file in Path(models.__path__[0]).glob("[a-z]*.py"):
        # Only a class's fields, above its first method, are parsed.
        heads = re.finditer(
            r"^class (\w+)\b.*?(?=^    (?:def |@)|^\S|\Z)", file.read_text("utf-8"), re.M | re.S
        )
        for head in (head for head in heads if head[1] in names):
            fields = (n for n in ast.walk(ast.parse(head[0])) if isinstance(n, ast.AnnAssign))
            settings = [ast.unparse(n.target) for n in fields if "ClassVar" not in ast.unparse(n)]
            found[names[head[1]]] = Model(f"{models.__name__}.{file.stem}", head[1], settings)
    return {name: found[name] for name in CLASSES if name in found}
