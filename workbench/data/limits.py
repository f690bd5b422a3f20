"""The largest table that is read. docs/your-own-data.md lists these."""

MOST_BYTES = 2 * 2**30
MOST_ROW_BYTES = 8 * 2**20
MOST_ROWS = 5_000_000
MOST_COLUMNS = 10_000  # in the source, used or not
MOST_INPUTS = 2_000  # columns of X, once categories are expanded
MOST_CELLS = 100_000_000  # rows times columns, as read and in X
MOST_LEVELS = 200


def check_limit(subject: str, count: int, things: str, most: int) -> None:
    if count > most:
        raise ValueError(f"{subject} has {count:,} {things}; the limit is {most:,}.")


def check_size(subject: str, rows: int, columns: int) -> None:
    check_limit(subject, rows, "rows", MOST_ROWS)
    check_limit(subject, rows * columns, "cells in use", MOST_CELLS)
