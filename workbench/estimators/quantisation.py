"""Vector quantisation: hard, soft and weighted, online and as a flow (KCL-1).

Each code vector moves towards a data point by its share F of it. The shares are a Gaussian
mixture's responsibilities, with variance 1 / (2β) and mixing weights softmax(w). β = ∞ is hard VQ.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.results import Array


class Codebook(NamedTuple):
    vectors: Array  # m, as (code, column)
    logits: Array  # w; all equal, unless the quantiser is weighted


def _squared_distances(X: Array, vectors: Array) -> Array:
    return np.asarray(np.sum((X[:, None] - vectors) ** 2, axis=-1))


def shares(X: Array, book: Codebook, beta: float = np.inf) -> Array:
    """F, as (row, code): 1 in the row's Voronoi cell, or softmax(w - β ‖x - m‖²)."""
    if not beta > 0:
        raise ValueError(f"beta must be positive, got {beta}.")
    distances = _squared_distances(X, book.vectors)
    if beta == np.inf:
        return np.eye(len(book.vectors))[distances.argmin(axis=1)]
    return np.asarray(special.softmax(book.logits - beta * distances, axis=1))


def energy(X: Array, book: Codebook, beta: float = np.inf) -> float:
    """E = KL(p ‖ q) / (2β), but for p's entropy, which no code vector can change.

    p is the data's distribution and q the mixture. At β = ∞, E is half the mean squared error.
    """
    distances = _squared_distances(X, book.vectors)
    if beta == np.inf:
        return float(distances.min(axis=1).mean() / 2)
    log_q = special.logsumexp(special.log_softmax(book.logits) - beta * distances, axis=1)
    return -float(log_q.mean() + X.shape[1] / 2 * np.log(beta / np.pi)) / (2 * beta)


def velocity(X: Array, book: Codebook, beta: float = np.inf, *, weighted: bool = False) -> Codebook:
    """dm/dt = <F (x - m)> and, if `weighted`, dw/dt = (<F> - softmax(w)) / (2β). Both are -∇E."""
    F = shares(X, book, beta)
    used = F.mean(axis=0)
    towards = F.T @ X / len(X) - used[:, None] * book.vectors
    return Codebook(towards, weighted * (used - special.softmax(book.logits)) / (2 * beta))


def _advance(book: Codebook, speed: Codebook, time: float) -> Codebook:
    return Codebook(book.vectors + time * speed.vectors, book.logits + time * speed.logits)


def online(
    stream: Array, book: Codebook, rate: float, beta: float = np.inf, *, weighted: bool = False
) -> list[Codebook]:
    """Learn from one row of `stream` at a time, at rate η. Returns the start and every step."""
    path = [book]
    for x in stream:
        path.append(_advance(path[-1], velocity(x[None], path[-1], beta, weighted=weighted), rate))
    return path


def flow(
    X: Array, book: Codebook, times: Array, beta: float = np.inf, *, weighted: bool = False
) -> list[Codebook]:
    """The limit of `online` as η → 0, at each of `times`, where t = η × steps."""
    from scipy.integrate import solve_ivp

    def unpack(flat: Array) -> Codebook:
        count = len(book.logits)
        return Codebook(flat[count:].reshape(count, -1), flat[:count])

    def pack(book: Codebook) -> Array:
        return np.append(book.logits, book.vectors)

    def slope(_: float, flat: Array) -> Array:
        return pack(velocity(X, unpack(flat), beta, weighted=weighted))

    solved = solve_ivp(slope, (0, times[-1]), pack(book), t_eval=times, rtol=1e-8, atol=1e-10)
    return [unpack(flat) for flat in solved.y.T]
