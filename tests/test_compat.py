"""What is used only for speed falls back on the plain route when its library changes."""

import subprocess
import sys
from pathlib import Path

CHANGED_LIBRARIES = """
import jax, jax.extend.random, jax.experimental.xla_metadata as metadata, numpyro
import jax._src.compilation_cache as cache
from workbench import compat

del jax.extend.random.define_prng_impl, metadata.xla_metadata_call
compat.CPU_OPTIONS["an_option_that_is_gone"] = True
compat.Jaxpr = None
trace = jax.stages.Traced.lower
jax.stages.Traced.lower = lambda traced: trace(traced)
read = cache.__dict__.pop("get_executable_and_time")
import workbench as wb
wb.enable_compilation_cache()
cache.get_executable_and_time = read

def story(y):
    mean = numpyro.sample("mean", numpyro.distributions.Normal())
    numpyro.sample("y", numpyro.distributions.Normal(mean), obs=jax.numpy.log(y))

print(wb.verify(wb.fit(story, {"y": [1.0, 2.0, 5.0]})).status)
"""


def test_a_fit_is_right_with_every_fallback_taken():
    command = [sys.executable, "-c", CHANGED_LIBRARIES]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert done.stdout == "pass\n", done.stderr
