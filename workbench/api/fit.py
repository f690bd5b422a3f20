"""The fit that users hold, and loading one from a file."""

import os
from collections.abc import Sequence

from workbench.api.base_fit import BaseFit
from workbench.contract import Story
from workbench.exact.posterior import Posterior
from workbench.results import Verdict


class Fit(BaseFit):
    """A model with its defaults resolved, its data, and the draws as an ArviZ DataTree.

    `idata.attrs` records the seed and what the sampler chose.

    Example:
        >>> fit = wb.fit(*wb.models.LinearRegression.example())
        >>> fit.draws["w"].shape
        (4, 1000, 3)
    """

    # Files and pages need libraries that a fit need not wait for, so each imports its own.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `wb.load` reads back and ArviZ opens by itself."""
        from workbench.api.storage.saving import save

        save(self, path)

    def report(
        self,
        path: str | os.PathLike[str],
        exact: Posterior | None = None,
        show: str | Sequence[str] | None = None,
    ) -> Verdict:
        """Verify the fit, write one HTML page about it, and return the verdict.

        `show` names the sites, or elements such as "w[age]", for its tables and plots.
        """
        from workbench.api.reporting.report import write_report

        return write_report(self, path, exact, show)

    def _repr_html_(self) -> str:
        from workbench.api.reporting.report import fit_html

        return fit_html(self)


def load(path: str | os.PathLike[str], model: Story | None = None) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file is run.

    Args:
        path: The netCDF file.
        model: A file holds no code, so a fit of your own function or class needs it again.

    Example:
        >>> wb.fit(*wb.models.LinearRegression.example()).save("line.nc")
        >>> list(wb.load("line.nc").data)
        ['X', 'y']
    """
    from workbench.api.storage.saving import read

    return Fit(**vars(read(path, model)))
