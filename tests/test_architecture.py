"""Imports run one way, the tellings of a model share no code, and importing changes nothing."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.test_contract import MODELS, WITHOUT_REFERENCE
from workbench.models import GaussianProcess, Matern32
from workbench.runtime import in_float64
from workbench.sampling import target
from workbench.stories import tracing

ROOT = Path(__file__).parent.parent
LAYERS = [  # each may import those in later rows
    {"cli"},
    {"analyses"},
    {"api", "plots"},
    {"models", "report", "checks", "estimators", "data"},
    {"sampling"},
    {"stories"},
    {"contract", "compat", "runtime"},
    {"exact"},
    {"results"},
    {"progress"},
]
MAY_IMPORT_ONLY = {
    "models": {"contract", "compat", "exact", "results"},
    "models.shortcuts": {"models", "contract", "results"},
    "sampling": {"stories", "contract", "compat", "runtime", "results"},
} | {name: {"results"} for name in ("report", "estimators", "data")}
SOURCES = {
    ".".join(path.relative_to(ROOT / "workbench").with_suffix("").parts): path.read_text("utf-8")
    for part in (ROOT / "workbench").iterdir()
    for path in ([part] if part.suffix == ".py" else part.glob("**/*.py"))
}


def imports(package):
    """All that a package or a module imports, inside functions too."""
    for name in (name for name in SOURCES if f"{name}.".startswith(f"{package}.")):
        for node in ast.walk(ast.parse(SOURCES[name])):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def our_imports(package):
    return {n.removeprefix("workbench.") for n in imports(package) if n.startswith("workbench.")}


def test_layers_import_only_downwards():
    assert set().union(*LAYERS) == {name.split(".")[0] for name in SOURCES} - {
        "__init__",
        "__main__",
    }
    for row, layers in enumerate(LAYERS):
        below = set().union(*LAYERS[row + 1 :], layers if "api" in layers else ())
        for package in [*layers, *(p for p in MAY_IMPORT_ONLY if p.split(".")[0] in layers)]:
            used = {name.split(".")[0] for name in our_imports(package)} - {package}
            assert used <= MAY_IMPORT_ONLY.get(package, below) | {"progress"}, package


def test_references_use_nothing_of_the_sampler():
    assert not [name for name in our_imports("checks.reference") if name.startswith("sampling")]


def test_there_is_no_import_circle():
    def module_of(name):
        return name if name in SOURCES else name.rpartition(".")[0]

    graph = {name: set(map(module_of, our_imports(name))) for name in SOURCES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(SOURCES)


def test_private_and_experimental_parts_of_libraries_are_in_one_file():
    private = re.compile(
        r"jax\._src|jax\.experimental|jax\.extend\.(?!core)|xla_|dist\.[\w.]*\b_\w"
    )
    assert [name for name, source in SOURCES.items() if private.search(source)] == ["compat"]


@contextmanager
def recording_calls():
    """Yield a set that gains the name of each of our functions that runs."""
    called = set()

    def record(frame, event, _):
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        ours = module.startswith(("workbench.models", "workbench.exact"))
        if event == "call" and ours and code.co_flags & inspect.CO_NEWLOCALS:
            called.add((module, code.co_qualname.split(".<")[0]))

    sys.setprofile(record)
    try:
        yield called
    finally:
        sys.setprofile(None)


# These read or name the settings, or choose where to start looking. None computes a density.
READERS = {"is_learnt", "learnt", "_learnt_sites", "_basis_is_learnt", "settings", "mixture"}
READERS |= {"numbers", "shape_of", "support_bounds", "count", "count_of", "sites", "factors"}
READERS |= {"symmetry", "symmetry_of", "kinds_of", "typical_and_spread"}
READERS |= {"draws_f", "is_filtered", "_obstacle", "without_states", "state_count"}


EXAMPLES = {
    kind.__name__: kind.example
    for kind in MODELS
    if hasattr(kind, "exact") and kind.__name__ not in WITHOUT_REFERENCE
}
EXAMPLES["long series"] = lambda: (
    GaussianProcess(Matern32(1.0, 1.0), latent=False),
    {"X": np.arange(200.0), "y": np.sin(np.arange(200) ** 2)},
)


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_exact_answer_shares_no_code_with_the_story_or_its_shortcut(example, monkeypatch):
    model, data = EXAMPLES[example]()
    kind = type(model)
    model, data, _ = prepared = model.prepare(**data)
    monkeypatch.setattr(kind, "prepare", lambda *_: prepared)  # it is common to both by design
    monkeypatch.setattr(target, "_plans", tracing.Memo())
    monkeypatch.setattr(tracing, "_vetted_traces", tracing.Memo())
    with recording_calls() as sampled:
        for shortcuts in (True, False):
            starts = target.make_target(model, data, shortcuts=shortcuts).starts
            starts and in_float64(starts)(np.random.default_rng(0))
    with recording_calls() as exact:
        model.exact(**data).predict(data["X"][:2])
    assert (kind.__module__, f"{kind.__name__}.__call__") in sampled
    assert {name.rpartition(".")[2] for _, name in sampled & exact} <= READERS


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
