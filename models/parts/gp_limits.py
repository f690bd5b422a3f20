"""Which Gaussian processes are filtered in linear time, and how many rows each kind may have."""

from workbench.models.kernels import Kernel
from workbench.models.parts import kernel_tree as tree
from workbench.results import Tensor

MOST_ROWS = 3000  # of a dense covariance, and of an f that is kept unasked
FEWEST_FILTERED, MOST_FILTERED = 200, 1_000_000  # rows
MOST_STATES = 12  # a row's cost grows as their cube


def is_filtered(kernel: Kernel, X: Tensor) -> bool:
    return len(X) >= FEWEST_FILTERED and not _obstacle(kernel, X.shape[1])


def check_rows(kernel: Kernel, X: Tensor) -> None:
    if len(X) > MOST_ROWS and (obstacle := _obstacle(kernel, X.shape[1])):
        raise ValueError(
            f"This Gaussian process takes at most {MOST_ROWS:,} rows, since its time grows as "
            f"rows³; X has {len(X):,}. Up to {MOST_FILTERED:,} can be fitted with one input and a "
            "kernel made of Matern12, Matern32, Matern52 and DampedPeriodic, but "
            f"{obstacle}. Use those, or fewer rows, or RBFRegression."
        )
    if len(X) > MOST_FILTERED:
        raise ValueError(
            f"A Gaussian process takes at most {MOST_FILTERED:,} rows; X has {len(X):,}."
        )


def _obstacle(kernel: Kernel, columns: int) -> str:
    """What stops the filter from being used, if anything does."""
    if columns > 1:
        return f"X has {columns} columns"
    if others := tree.without_states(kernel):
        return f"the kernel has {' and '.join(others)}"
    if not 0 < (count := tree.state_count(kernel)) <= MOST_STATES:
        return f"the kernel needs {count} states, and the filter takes 1 to {MOST_STATES}"
    return ""
