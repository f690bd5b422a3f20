"""NumPyro's distributions, where a regression needs them exact far into their tails.

Each is written in the linear predictor. The stock ones clip probabilities near 0 and 1, have a
wrong gradient at a logit of exactly 0, or draw large counts in single precision.
"""

import math

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.nn import log_sigmoid, softplus
from jax.scipy.special import betainc, gammaln, log_ndtr

from workbench.results import Tensor

STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
LARGE_RATE = 1e4  # above it, a skewed Gaussian is closer to a Poisson than JAX's own sampler is


class Bernoulli(dist.BernoulliLogits):
    mean, variance = dist.BernoulliLogits.mean, dist.BernoulliLogits.variance

    def log_prob(self, value: Tensor) -> Tensor:
        return value * self.logits - softplus(self.logits)


class Binomial(dist.BinomialLogits):
    mean, variance = dist.BinomialLogits.mean, dist.BinomialLogits.variance

    def log_prob(self, value: Tensor) -> Tensor:
        trials = self.total_count
        ways = gammaln(trials + 1.0) - gammaln(value + 1.0) - gammaln(trials - value + 1.0)
        return ways + value * self.logits - trials * softplus(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        failures = jnp.maximum(self.total_count - value, 1)
        below = betainc(failures, value + 1.0, jax.nn.sigmoid(-self.logits))
        return jnp.where(value < self.total_count, below, 1.0)


class Poisson(dist.Poisson):
    pytree_data_fields = ("log_rate",)
    mean, variance, cdf = dist.Poisson.mean, dist.Poisson.variance, dist.Poisson.cdf

    def __init__(self, log_rate: Tensor) -> None:
        self.log_rate = log_rate
        super().__init__(jnp.exp(log_rate))

    def log_prob(self, value: Tensor) -> Tensor:
        return value * self.log_rate - self.rate - gammaln(value + 1.0)

    def sample(self, key: Tensor, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return _draw_counts(key, jnp.broadcast_to(self.rate, self.shape(sample_shape)))


class NegativeBinomial(dist.Distribution):
    """A Poisson whose rate has a Gamma distribution, of this concentration."""

    support = dist.constraints.nonnegative_integer
    pytree_data_fields = ("log_mean", "concentration")

    def __init__(self, log_mean: Tensor, concentration: Tensor) -> None:
        self.log_mean, self.concentration = log_mean, concentration
        super().__init__(jnp.broadcast_shapes(jnp.shape(log_mean), jnp.shape(concentration)))

    @property
    def mean(self) -> Tensor:
        return jnp.exp(self.log_mean)

    @property
    def variance(self) -> Tensor:
        return self.mean + self.mean**2 / self.concentration

    def log_prob(self, value: Tensor) -> Tensor:
        size, logit = self.concentration, self.log_mean - jnp.log(self.concentration)
        ways = log_gamma(value + size) - log_gamma(size) - gammaln(value + 1.0)
        return ways + value * logit - (value + size) * softplus(logit)

    def cdf(self, value: Tensor) -> Tensor:
        size = self.concentration
        return betainc(size, value + 1.0, size / (size + self.mean))

    def sample(self, key: Tensor, sample_shape: tuple[int, ...] = ()) -> Tensor:
        first, second = jax.random.split(key)
        shares = jax.random.gamma(first, self.concentration, self.shape(sample_shape))
        return _draw_counts(second, self.mean * shares / self.concentration)


class OrderedLogistic(dist.OrderedLogistic):
    """P(y ≤ k) = logistic(cutpoints[k] - predictor)."""

    pytree_data_fields = ("predictor", "cutpoints")

    def log_prob(self, value: Tensor) -> Tensor:
        cutpoints, last = self.cutpoints.ravel(), self.cutpoints.size
        value = jnp.asarray(value, int)
        below, above = jnp.pad(cutpoints, (1, 0))[value], jnp.pad(cutpoints, (0, 1))[value]
        gaps = jnp.pad(jnp.log(-jnp.expm1(-jnp.diff(cutpoints))), 1)
        return (
            jnp.where(value > 0, log_sigmoid(self.predictor - below), 0.0)
            + jnp.where(value < last, log_sigmoid(above - self.predictor), 0.0)
            + gaps[value]
        )


class RightCensored(dist.RightCensoredDistribution):
    """Of a Normal, a LogNormal or a Weibull."""

    def log_prob(self, value: Tensor) -> Tensor:
        base = self.base_dist
        if isinstance(base, dist.Weibull):
            log_survival = -jnp.exp(base.concentration * (jnp.log(value) - jnp.log(base.scale)))
        else:
            point = jnp.log(value) if isinstance(base, dist.LogNormal) else value
            log_survival = log_ndtr((base.loc - point) / base.scale)
        return jnp.where(self.censored, log_survival, base.log_prob(value))


class Sorted(dist.Distribution):
    """Independent draws from `base`, in increasing order."""

    support = dist.constraints.ordered_vector
    pytree_data_fields = ("base",)

    def __init__(self, base: dist.Distribution, count: int) -> None:
        self.base = base
        super().__init__(event_shape=(count,))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.base.log_prob(value).sum(axis=-1) + math.lgamma(self.event_shape[0] + 1)

    def sample(self, key: Tensor, sample_shape: tuple[int, ...] = ()) -> Tensor:
        return jnp.sort(self.base.sample(key, self.shape(sample_shape)), axis=-1)


def log_gamma(x: Tensor) -> Tensor:
    """By Stirling's series at x + 8. JAX's also serves negative x, at several times the cost."""
    z = x + 8.0
    inverse = 1 / z
    series = sum(term * inverse ** (2 * power + 1) for power, term in enumerate(STIRLING))
    steps = math.prod((x + step) * inverse for step in range(8))
    return (x - 0.5) * jnp.log(z) - z + math.log(2 * math.pi) / 2 + series - jnp.log(steps)


def _draw_counts(key: Tensor, rates: Tensor) -> Tensor:
    first, second = jax.random.split(key)
    z = jax.random.normal(first, rates.shape)
    large = jnp.round(rates + jnp.sqrt(rates) * z + (z**2 - 1) / 6).astype(int)
    small = jax.random.poisson(second, jnp.minimum(rates, LARGE_RATE))
    return jnp.where(rates > LARGE_RATE, large, small)
