"""The sampling loop's random keys."""

import jax
import numpy as np
from jax import random
from scipy import stats

from workbench.sampling.nuts.splitmix import SPLITMIX


def key_of(seed):
    return random.wrap_key_data(np.array([seed, 0], np.uint32), impl=SPLITMIX)


def test_the_bits_are_splitmix64s_published_outputs():
    with jax.enable_x64(True):
        bits = np.asarray(random.bits(key_of(1234567), (3,), np.uint64))
    assert bits.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_keys_split_as_the_loop_splits_them_give_independent_uniforms():
    def step(key, _):
        key, first, second = random.split(key, 3)
        keys = (*random.split(first), random.fold_in(second, 0), random.fold_in(second, 1))
        return key, [random.uniform(own) for own in keys]

    with jax.enable_x64(True):
        draws = np.array(jax.lax.scan(step, key_of(0), length=200_000)[1])
    # Four siblings and the next step's first, each cut into quarters, must fill all cells evenly.
    digits = (4 * np.vstack([draws[:, :-1:2], draws[:1, 1::2]])).astype(int)
    counts = np.bincount(np.ravel_multi_index(digits, [4] * 5), minlength=4**5)
    assert stats.chisquare(counts).pvalue > 1e-4
