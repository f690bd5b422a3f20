"""Name the cause when a story cannot be sampled."""

import numpy as np

from workbench.results import Data
from workbench.sampling.story import Story
from workbench.sampling.target import Target


def lint(story: Story, data: Data, target: Target) -> None:
    """Stop on a mistake that would otherwise give a wrong answer silently."""
    for name, site in target.sites.items():
        if site.kind == "observed" and 0 in site.shape:
            raise ValueError(f"Site {name!r} has no rows of data: its shape is {site.shape}.")


def explain_no_start(story: Story, data: Data) -> ValueError:
    for name, value in data.items():
        if isinstance(value, np.ndarray) and not np.isfinite(value).all():
            return ValueError(f"{name} holds NaN or infinity, so the model's density is undefined.")
    return ValueError("The model's density is zero or undefined at every starting point tried.")
