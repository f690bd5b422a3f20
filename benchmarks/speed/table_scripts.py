"""What a user of NumPyro or Bambi would write in place of `workbench fit`.

Arguments: the library, the file to save (empty for none), the model, the CSV, y, then each x.
"""

import sys
from typing import Any

import pandas as pd


def with_numpyro(out: str, model: str, frame: pd.DataFrame, target: str) -> None:
    import numpyro

    numpyro.set_host_device_count(4)
    numpyro.enable_x64()
    import jax
    import numpyro.distributions as dist

    inputs = pd.get_dummies(frame.drop(columns=target), drop_first=True).to_numpy(float)
    y = frame[target].to_numpy()
    centre, spread = (y.mean(), y.std()) if model == "linear" else (0.0, 1.0)

    def story(X: Any, y: Any) -> None:
        w = numpyro.sample("w", dist.Normal().expand([X.shape[1]]))
        level = centre + 2.5 * spread * (numpyro.sample("intercept", dist.Normal()) + X @ w)
        if model == "linear":
            noise_sd = numpyro.sample("noise_sd", dist.HalfNormal(spread))
            numpyro.sample("y", dist.Normal(level, noise_sd), obs=y)
        else:
            numpyro.sample("y", dist.Bernoulli(logits=level), obs=y)

    sizes = {"num_warmup": 1000, "num_samples": 1000, "num_chains": 4}
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(story), **sizes, progress_bar=False)
    mcmc.run(jax.random.key(0), (inputs - inputs.mean(axis=0)) / inputs.std(axis=0), y)
    mcmc.print_summary()
    if out:
        import arviz

        arviz.from_numpyro(mcmc).to_netcdf(out)


def with_bambi(out: str, model: str, frame: pd.DataFrame, target: str) -> None:
    import arviz
    import bambi

    formula = f"{target} ~ {' + '.join(frame.columns.drop(target))}"
    family = "gaussian" if model == "linear" else "bernoulli"
    idata = bambi.Model(formula, frame, family=family).fit(chains=4, progressbar=False)
    print(arviz.summary(idata))
    idata.to_netcdf(out)


if __name__ == "__main__":
    library, out, model, file, *columns = sys.argv[1:]
    job = {"numpyro": with_numpyro, "bambi": with_bambi}[library]
    job(out, model, pd.read_csv(file)[columns].dropna(), columns[0])
