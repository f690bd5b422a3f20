"""The outside models in PyMC, with their NumPyro functions' priors, coordinates and names."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

ODE_STEPS = 4  # a year, which is more exact than the adaptive solvers' tolerances


def ar_k(lags: Any, y: Any) -> None:
    mean = pm.Normal("alpha", 0, 10) + lags @ pm.Normal("beta", 0, 10, shape=lags.shape[1])
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=y)


def garch11(y: Any, sigma1: float) -> None:
    mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1", 0, 1)
    beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
    pm.Potential("flat_on_triangle", pt.log1p(-alpha1))
    first = pt.constant(sigma1**2, dtype="float64")
    later = pytensor.scan(
        lambda shock, variance, beta1: shock + beta1 * variance,
        sequences=alpha0 + alpha1 * (y[:-1] - mu) ** 2,
        outputs_info=first,
        non_sequences=beta1,
        return_updates=False,
    )
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=y)


def hmm_example(y: Any) -> None:
    """With two states, the forward algorithm carries one number: the log odds of the first."""

    def step(evidence: Any, odds: Any, first_from_first: Any, first_from_second: Any) -> Any:
        return evidence + pm.math.logit(predict(odds, first_from_first, first_from_second))

    def predict(odds: Any, first_from_first: Any, first_from_second: Any) -> Any:
        return first_from_second + (first_from_first - first_from_second) * pt.sigmoid(odds)

    to_first = [pm.Dirichlet(name, np.ones(2))[0] for name in ("theta1", "theta2")]
    transforms = pm.distributions.transforms
    positive_ordered = transforms.Chain([transforms.log, transforms.ordered])
    mu = pm.Normal("mu", [3, 10], 1, default_transform=positive_ordered)
    log_emission = -0.5 * (y[:, None] - mu) ** 2
    evidence = log_emission[:, 0] - log_emission[:, 1]
    odds = pytensor.scan(step, evidence[1:-1], evidence[0], to_first, return_updates=False)
    first = pt.concatenate([[0.5], predict(pt.concatenate([evidence[:1], odds]), *to_first)])
    by_state = pt.log(first) + log_emission[:, 0], pt.log1p(-first) + log_emission[:, 1]
    pm.Potential("likelihood", pt.logaddexp(*by_state).sum())


def gp_poisson(x: Any, k: Any) -> None:
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    cov = alpha**2 * pt.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2) + 1e-10 * np.eye(len(x))
    f = pm.Deterministic("f", pt.linalg.cholesky(cov) @ pm.Normal("f_tilde", shape=len(x)))
    pm.Poisson("k", pt.exp(f), observed=k)


def lotka_volterra(ts: Any, y_init: Any, y: Any) -> None:
    """PyMC's own solver calls back into Python, so this takes fixed Runge-Kutta steps instead."""

    def step(prey: Any, predators: Any, *theta: Any) -> list[Any]:
        stages = [(0.0, 0.0)]
        for reach in (0, 0.5, 0.5, 1):
            u, v = prey + reach * stages[-1][0], predators + reach * stages[-1][1]
            slopes = u * (theta[0] - theta[1] * v), v * (theta[3] * u - theta[2])
            stages.append((slopes[0] / ODE_STEPS, slopes[1] / ODE_STEPS))
        by_species = zip((prey, predators), *stages[1:], strict=True)
        return [now + (a + 2 * b + 2 * c + d) / 6 for now, a, b, c, d in by_species]

    theta = pm.TruncatedNormal("theta", [1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05], lower=0)
    z_init = pm.LogNormal("z_init", np.log(10), 1, shape=2)
    sigma = pm.LogNormal("sigma", -1, 1, shape=2)
    steps = np.rint(ts * ODE_STEPS).astype(int)
    paths = pytensor.scan(
        step,
        outputs_info=list(z_init),
        non_sequences=list(theta),
        n_steps=steps[-1],
        return_updates=False,
    )
    pm.LogNormal("y_init", pt.log(z_init), sigma, observed=y_init)
    pm.LogNormal("y", pt.log(pt.stack(paths, axis=1)[steps - 1]), sigma, observed=y)


def eight_schools(y: Any, sigma: Any) -> None:
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=len(y))
    pm.Normal("y", theta, sigma, observed=y)


def radon_slopes_noncentred(J: int, **data: Any) -> None:
    def effect(name: str, mu: Any, sigma: Any) -> Any:
        return pm.Deterministic(name, mu + sigma * pm.Normal(f"{name}_raw", shape=J))

    _radon(effect, **data)


def radon_slopes_centred(J: int, **data: Any) -> None:
    _radon(lambda name, mu, sigma: pm.Normal(name, mu, sigma, shape=J), **data)


def _radon(effect: Any, county_idx: Any, floor_measure: Any, log_radon: Any) -> None:
    alpha, beta = (
        effect(name, pm.Normal(f"mu_{name}", 0, 10), pm.HalfNormal(f"sigma_{name}", 1))
        for name in ("alpha", "beta")
    )
    mean = alpha[county_idx] + beta[county_idx] * floor_measure
    pm.Normal("log_radon", mean, pm.HalfNormal("sigma_y", 1), observed=log_radon)


def seeds(x1: Any, x2: Any, N: Any, n: Any) -> None:
    terms = {"alpha0": 1, "alpha1": x1, "alpha2": x2, "alpha12": x1 * x2}
    fixed = sum(pm.Normal(name) * column for name, column in terms.items())
    c = pm.Normal("c", 0, pm.HalfCauchy("sigma", 1), shape=len(N))
    pm.Binomial("n", N, logit_p=fixed + c - c.mean(), observed=n)


def pilots(n_groups: int, n_scenarios: int, group_id: Any, scenario_id: Any, y: Any) -> None:
    a = _effects("a", 10 * pm.Normal("mu_a"), n_groups)
    b = _effects("b", 10 * pm.Normal("mu_b"), n_scenarios)
    pm.Normal("y", a[group_id] + b[scenario_id], _wide_scale("sigma_y"), observed=y)


def _effects(name: str, mean: Any, count: int) -> Any:
    return pm.Normal(name, mean, _wide_scale(f"sigma_{name}"), shape=count)


def _wide_scale(name: str) -> Any:
    return pm.Uniform(name, 0, 100)


def lsat(r: Any) -> None:
    alpha, theta = pm.Normal("alpha", 0, 100, shape=len(r)), pm.Normal("theta", shape=r.shape[1])
    pm.Bernoulli("r", logit_p=pm.HalfNormal("beta", 100) * theta - alpha[:, None], observed=r)


def election88(black: Any, female: Any, v_prev_full: Any, y: Any, **groups: Any) -> None:
    X = np.column_stack([np.ones(len(y)), black, female, v_prev_full, female * black])
    logits = X @ pm.Normal("beta", 0, 100, shape=X.shape[1])
    for name, group in zip("abcde", ("age", "edu", "age_edu", "state", "region_full"), strict=True):
        logits += _effects(name, 0, groups[f"n_{group}"])[groups[group]]
    pm.Bernoulli("y", logit_p=logits, observed=y)


def regularised_horseshoe(x: Any, y: Any, **prior: float) -> None:
    tau = pm.HalfStudentT("tau", nu=prior["nu_global"], sigma=2 * prior["scale_global"])
    local = pm.HalfStudentT("lambda", nu=prior["nu_local"], sigma=1, shape=x.shape[1])
    caux = pm.InverseGamma("caux", prior["slab_df"] / 2, prior["slab_df"] / 2)
    precision = 1 / (tau * local) ** 2 + 1 / (prior["slab_scale"] ** 2 * caux)
    beta = pm.Deterministic("beta", pm.Normal("z", shape=x.shape[1]) / pt.sqrt(precision))
    pm.Bernoulli("y", logit_p=pm.Normal("beta0", 0, prior["scale_icept"]) + x @ beta, observed=y)


def accel_splines(Y: Any, Xs: Any, Zs_1_1: Any, Xs_sigma: Any, Zs_sigma_1_1: Any) -> None:
    def curve(part: str, centre: float, width: float, linear: Any, basis: Any) -> Any:
        level = pm.StudentT(f"Intercept{part}", nu=3, mu=centre, sigma=width)
        slopes = pm.Flat(f"bs{part}", shape=linear.shape[1])
        # From PyMC's own start, at 36, every transition diverges.
        sd = pm.HalfStudentT(f"sds{part}_1_1", nu=3, sigma=36, initval=1)
        z = pm.Normal(f"zs{part}_1_1", shape=basis.shape[1])
        return level + linear @ slopes + basis @ (sd * z)

    log_sd = curve("_sigma", 0, 10, Xs_sigma, Zs_sigma_1_1)
    pm.Normal("Y", curve("", -13, 36, Xs, Zs_1_1), pt.exp(log_sd), observed=Y)
