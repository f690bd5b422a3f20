"""Imports run one way, and importing the package changes nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BELOW_API = {"models", "report", "checks", "sampling", "estimators", "data", "exact", "results"}
BELOW_API |= (RUNNING := {"stories", "runtime", "compat", "contract"})
MAY_IMPORT = {
    "analyses": {"api", "plots", *BELOW_API},
    "cli": {"analyses", "api", *BELOW_API},
    "api": {"plots", *BELOW_API},
    "models": {"exact", "results"},
    "report": {"results"},
    "checks": {"sampling", "exact", "results", *RUNNING},
    "sampling": {"results", *RUNNING},
    "stories": RUNNING,
    "estimators": {"results"},
    "data": {"results"},
    "exact": {"results"},
}


def imports(layer):
    for path in (ROOT / "workbench" / layer).glob("**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_layers_import_only_downwards(layer):
    ours = {f"{name}.api".split(".")[1] for name in imports(layer) if name.startswith("workbench")}
    assert ours <= MAY_IMPORT[layer] | {layer}


def test_the_exact_layer_needs_only_numpy_and_scipy():
    packages = {name.split(".")[0] for name in imports("exact")}
    assert packages - sys.stdlib_module_names == {"numpy", "scipy", "workbench"}


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def test_listing_analyses_does_not_import_jax():
    code = "import sys; from workbench.cli import main; main(['list']); print('jax' in sys.modules)"
    assert run_python(code) == "False"


def test_a_fit_leaves_jax_configured_as_it_was_and_works_after_arviz_loads_numpyro_lazily():
    code = """
import arviz, numpyro.distributions, jax
before = dict(jax.config.values)
import workbench as wb
fit = wb.fit(*wb.models.LinearRegression.example(), draws=10)
print(before == dict(jax.config.values), fit.draws["w"].dtype)
"""
    assert run_python(code) == "True float64"
