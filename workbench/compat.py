"""Every use of a private or experimental part of JAX, XLA or NumPyro. Check it on each upgrade.

What is here only for speed falls back on the plain route if the library has changed, and
tests/test_compat.py runs each fallback. The rest has no public equivalent.
"""

import functools
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Primitive, Var, jaxprs_in_params
from numpyro.distributions import Distribution, transforms
from numpyro.infer import util
from numpyro.infer.hmc import HMCState

type Message = Mapping[str, Any]  # NumPyro's record of one site
type Replacements = Mapping[Primitive, tuple[Callable[..., bool], Callable[..., jax.Array]]]

# For speed

CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # compiles a quarter faster, and runs as fast
    "xla_cpu_prefer_vector_width": 512,  # where there are such, a third faster over many rows
    # Only matrix products go to the YNNPACK library. A sum sent there would break up the loop.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT",
}
# Summing in a tree takes three kernels to compile, and short sums are accurate without it.
SHORT_SUM_OPTIONS = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}


def compile_tuned(lowered: jax.stages.Lowered, *, short_sums: bool) -> Callable[..., Any]:
    if jax.default_backend() != "cpu":
        return lowered.compile()
    try:
        return lowered.compile(CPU_OPTIONS | (SHORT_SUM_OPTIONS if short_sums else {}))
    except jax.errors.JaxRuntimeError:
        return lowered.compile()


def lower_with(traced: jax.stages.Traced, replacements: Replacements) -> jax.stages.Lowered:
    """On a CPU, compute some steps by other functions, wherever those suit their inputs."""
    if jax.default_backend() != "cpu":
        return traced.lower()

    def rule(step: Primitive, context: Any, *inputs: Any, **options: Any) -> Any:
        suits, function = replacements[step]
        if suits(*context.avals_in, **options):
            return mlir.lower_fun(function, False)(context, *inputs, **options)
        usual = mlir._platform_specific_lowerings["cpu"].get(step) or mlir._lowerings[step]
        return usual.rule(context, *inputs, **options)

    try:
        from jax._src.interpreters import mlir

        rules = tuple((step, functools.partial(rule, step)) for step in replacements)
        parameters = mlir.LoweringParameters(override_lowering_rules=rules)
        return traced.lower(_private_parameters=parameters)
    except (ImportError, TypeError, AttributeError, KeyError):
        return traced.lower()


def as_one_kernel[F: Callable[..., Any]](loop: F) -> F:
    """By itself, XLA compiles only the smallest loops whole, and steps through the rest."""
    try:
        from jax.experimental.xla_metadata import xla_metadata_call
    except ImportError:
        return loop
    on_cpu = jax.default_backend() == "cpu"
    return xla_metadata_call(loop, xla_cpu_small_call=True, inlineable=False) if on_cpu else loop


def define_generator(**parts: Any) -> Any:
    """A kind of random key with two words, or else JAX's own kind."""
    try:
        from jax.extend.random import define_prng_impl

        return define_prng_impl(key_shape=(2,), **parts)
    except (ImportError, TypeError):
        return "threefry2x32"


def sub_program(
    like: Jaxpr, inputs: Sequence[Var], outputs: Sequence[Any], steps: Sequence[JaxprEqn]
) -> Jaxpr | None:
    """Some of a program's steps as a program of their own, if JAX still lets one be built."""
    try:
        effects = frozenset().union(*(step.effects for step in steps))
        return Jaxpr([], inputs, outputs, steps, effects, like.debug_info.with_unknown_names())
    except (TypeError, AttributeError):
        return None


def wrap_cache_reads(wrapper: Callable[..., Any]) -> None:
    """Send JAX's reads of its disk cache through `wrapper(read, key, ...)`, if it still allows."""
    with suppress(ImportError, AttributeError):
        from jax._src import compilation_cache

        read = compilation_cache.get_executable_and_time
        read = getattr(read, "args", [read])[0]  # it may have been wrapped before
        compilation_cache.get_executable_and_time = functools.partial(wrapper, read)


# JAX


def is_derivative_rule(parameter: Any) -> bool:
    """Whether a step's parameter is a custom derivative, which JAX wraps anew on each trace."""
    module = getattr(parameter, "__module__", "")
    return hasattr(parameter, "call_wrapped") or module == "jax._src.custom_derivatives"


def custom_derivative_files(jaxpr: Jaxpr) -> Iterator[str]:
    """The source file of each function in a program that has a derivative rule of its own."""
    for step in jaxpr.eqns:
        for inner in jaxprs_in_params(step.params):
            if any(map(is_derivative_rule, step.params.values())):
                yield inner.debug_info.func_filename or ""
            yield from custom_derivative_files(inner)


def run_step(step: JaxprEqn, *inputs: Any) -> list[Any]:
    results = step.primitive.bind(*inputs, **step.primitive.get_bind_params(step.params))
    return list(results) if step.primitive.multiple_results else [results]


def index_error(step: JaxprEqn, *inputs: Any) -> Any:
    """While tracing: a value from which `bad_index` can later read what went wrong in a step."""
    from jax.experimental import checkify

    return checkify.checkify(functools.partial(run_step, step), checkify.index_checks)(*inputs)[0]


def bad_index(error: Any) -> str | None:
    """Describe an index that was out of range, if there was one."""
    found = re.search(r"index (-?\d+) is out of bounds .* with size (\d+)", error.get() or "")
    if not found:
        return error.get()
    index, size = map(int, found.groups())
    index -= size * (index < 0)  # JAX has already added the size to a negative index
    return f"index {index} is out of range for an axis of size {size}, which takes 0 to {size - 1}"


# NumPyro


@functools.cache
def restore_numpyro_submodules() -> None:
    """ArviZ 1.3 loads NumPyro lazily. If a program then imports numpyro.distributions first, that
    package runs twice and loses its submodules as attributes, and `numpyro.factor` fails."""
    for name, module in list(sys.modules.items()):
        parent, _, child = name.rpartition(".")
        if parent.startswith("numpyro.") and parent in sys.modules:
            vars(sys.modules[parent]).setdefault(child, module)


def given_unconstrained(story: Callable[..., Any], unconstrained: Mapping[str, Any]) -> Any:
    """The story with its latent sites set, and each one's Jacobian as a factor."""
    return util._unconstrain_params(story, dict(unconstrained))


def jacobian_owner(name: str) -> str:
    """The site whose Jacobian this factor is, or else the same name."""
    return found[1] if (found := re.fullmatch("_(.+)_log_det", name)) else name


def with_depth_limit(state: HMCState, shallow: jax.Array) -> HMCState:
    """Choose between NUTS's two depth limits. It takes the first until its warm-up ends, at 0."""
    return state._replace(i=-shallow.astype(int))


def fresh_dual_averaging(log_step: float) -> list[float]:
    """NumPyro's state: last iterate, averaged iterate, mean error, count and centre."""
    return [0.0, 0.0, 0.0, 0.0, log_step]


LAST_ITERATE, AVERAGED_ITERATE = 0, 1


def mask_of(distribution: Distribution) -> Any:
    return distribution._mask


def step_in_scan(site: Message) -> Any:
    return site["infer"].get("_scan_current_index", 0)


def name_in_scan(site: Message) -> str:
    """While it sums over a scan's states, NumPyro gives the sites of the first steps a prefix."""
    return re.sub("^(_PREV_)+", "", site["name"])


def was_in_scan(site: Message) -> bool:
    return bool(site.get("_control_flow_done"))


def condition_scan_on_jax_arrays(scan: Message) -> None:
    """NumPyro's scan indexes the data of `handlers.condition`, which fails on NumPy arrays."""
    stack = scan["kwargs"]["substitute_stack"]
    stack[:] = [
        (kind, jax.tree.map(jnp.asarray, given) if isinstance(given, dict) else given)
        for kind, given in stack
    ]


def is_inverse(transform: object) -> bool:
    return isinstance(transform, transforms._InverseTransform)


def validates(distribution: Distribution) -> bool:
    return bool(distribution._validate_args)


PRIOR_BOOKKEEPING = ("_validate_args", "_inv")  # attributes that are no part of a prior's meaning
_STORED_AS = {"base_distribution": "base_dist", "transform": "_inv", "tseq": "transforms"}


def stored_argument(part: object, name: str) -> Any:
    """Where a distribution or a transform keeps its constructor's argument, if it does."""
    return vars(part).get(_STORED_AS.get(name, name), vars(part).get(f"_{name}"))
