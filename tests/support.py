"""Helpers that several test files share."""

import ast
import json
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import arviz_base
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from workbench import models
from workbench.analyses.runner.catalogue import catalogue
from workbench.checks.draws.diagnostics import effective_size
from workbench.stories.evaluate import log_joint

GOLDEN = json.loads((Path(__file__).parent / "golden.json").read_text())


def golden_problem(case):
    """Return the model and data of one independently computed case."""

    def setting(value):
        if isinstance(value, dict) and "dist" in value:
            return getattr(dist, value["dist"])(*value["args"])
        if isinstance(value, dict):
            return build(value["kernel"], {k: v for k, v in value.items() if k != "kernel"})
        return value

    def build(name, settings):
        return getattr(models, name)(**{key: setting(value) for key, value in settings.items()})

    data = {key: np.array(value) for key, value in case["data"].items()}
    return build(case["model"], case["settings"]), data


def as_datatree(draws):
    return arviz_base.from_dict({"posterior": draws})


def failed_checks(verdict):
    return {check.check for check in verdict.checks if not check.passed}


@contextmanager
def counting_compilations():
    """Yield a list that gains an entry whenever JAX compiles."""
    compiled = []

    def listen(event, seconds, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            compiled.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def assert_mean_is(draws, expected, its_error=0.0):
    """Hold the mean of (chain, draw, ...) to its Monte Carlo error, at 1 false alarm in 10,000."""
    series = np.asarray(draws, float).reshape(*np.shape(draws)[:2], -1)
    error = np.hypot(series.std(axis=(0, 1)) / np.sqrt(effective_size(series)), np.ravel(its_error))
    z = (series.mean(axis=(0, 1)) - np.ravel(expected)) / error
    assert np.abs(z).max() < -special.ndtri(1e-4 / (2 * z.size)), z


def assert_has_the_storys_density(model, data, target):
    """Where the shortcut is a change of variables, the densities differ by its Jacobian."""
    program, operands = target.program, target.operands
    latent = [name for name, site in target.sites.items() if site.kind == "latent"]

    def flat_latents(z):
        values = program.density(operands["density"], z).values
        return jnp.concatenate([values[name].ravel() for name in latent])

    @jax.jit
    @jax.vmap
    def evaluate(z):
        density = program.density(operands["density"], z)
        return density.total - jnp.linalg.slogdet(jax.jacfwd(flat_latents)(z))[1], density.values

    with jax.enable_x64(True):
        points = np.random.default_rng(0).normal(size=(5, program.size))
        density, values = jax.tree.map(np.asarray, evaluate(points))
    story = log_joint(model, data, {name: values[name] for name in latent})
    np.testing.assert_allclose(density, story, rtol=1e-9)


def functions_of(analysis):
    """An analysis's functions, just as its page shows them, without running the rest of it."""
    script = catalogue()[analysis].script
    kinds = ast.Import | ast.ImportFrom | ast.FunctionDef
    body = [node for node in ast.parse(script.read_bytes()).body if isinstance(node, kinds)]
    page = ModuleType(analysis)
    exec(compile(ast.Module(body, []), script, "exec"), vars(page))
    return page
