import os
import signal

import jax
import matplotlib
import pytest

matplotlib.use("Agg")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it


@pytest.fixture(scope="session", autouse=True)
def _compilation_cache_outside_the_home_folder(tmp_path_factory):
    """Analyses turn the cache on. Set JAX_COMPILATION_CACHE_DIR to keep it between runs."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    directory = jax.config.jax_compilation_cache_dir or str(shared / "compiled")
    jax.config.update("jax_compilation_cache_dir", directory)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", directory)
        yield
