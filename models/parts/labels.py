"""The likelihood of a classifier whose labels may have been flipped."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist


def noisy_labels(logits: jax.Array, epsilon: jax.Array | float | None) -> dist.Distribution:
    """A softmax over each row of logits, or a sigmoid if a row has just one.

    With total probability ε, the label then moves to any other.
    """
    if logits.ndim == 1:
        logits = jnp.stack([jnp.zeros_like(logits), logits], axis=-1)
    if epsilon is None:
        return dist.Categorical(logits=logits)
    stray = epsilon / (logits.shape[-1] - 1)
    kept = jax.nn.log_softmax(logits) + jnp.log1p(-epsilon - stray)
    return dist.Categorical(logits=jnp.logaddexp(jnp.log(stray), kept))
