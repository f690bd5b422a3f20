"""Labelled sentences, generated or read from a file, and their words as numbers."""

import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.results import Array

FEWEST_SENTENCES, MOST_SENTENCES = 100, 50_000
MOST_WORDS = 200  # in one sentence
LARGEST_VOCABULARY = 20_000

SUBJECTS = ("the plot", "the cast", "the ending", "the music", "this film")
FILLERS = ("", "", "quite", "rather", "on the whole", "to my mind")
ADJECTIVES = {
    "negative": ("dull", "clumsy", "tiresome"),
    "neutral": ("french", "recent", "familiar"),
    "positive": ("fine", "moving", "witty"),
}
MISLABELLED = 0.1  # this share of generated labels is drawn again at random


def generate(rng: np.random.Generator, count: int) -> tuple[list[str], Array]:
    """Half the sentences have two clauses. The one after "but" decides, so word order matters."""
    moods = list(ADJECTIVES)

    def clause(mood: str) -> str:
        return f"{rng.choice(SUBJECTS)} is {rng.choice(FILLERS)} {rng.choice(ADJECTIVES[mood])}"

    meant = rng.choice(moods, count)
    openings = [f"{clause(rng.choice(moods))} but " if rng.random() < 0.5 else "" for _ in meant]
    sentences = [opening + clause(mood) for opening, mood in zip(openings, meant, strict=True)]
    return sentences, np.where(rng.random(count) < MISLABELLED, rng.choice(moods, count), meant)


def read(path: Path) -> tuple[list[str], Array]:
    """Read tab-separated lines that end in a rating and a sentence. Ratings of 0 are left out."""
    lines = pd.read_csv(
        path, sep="\t", header=None, quoting=csv.QUOTE_NONE, dtype=str, keep_default_na=False
    )
    if lines.shape[1] < 2:
        raise ValueError(f"Each line of {path} must end in a rating, a tab and a sentence.")
    ratings = pd.to_numeric(lines.iloc[:, -2], errors="coerce").to_numpy(float)
    if (unread := ~np.isfinite(ratings)).any():
        raise ValueError(
            f"Row {unread.argmax() + 1} of {path} has the rating "
            f"{lines.iloc[unread.argmax(), -2]!r}, which is not a number. The file takes no header."
        )
    sentences, ratings = lines.iloc[ratings != 0, -1].tolist(), ratings[ratings != 0]
    if not FEWEST_SENTENCES <= len(sentences) <= MOST_SENTENCES:
        raise ValueError(
            f"{path} has {len(sentences):,} sentences with a rating other than 0; "
            f"it needs between {FEWEST_SENTENCES} and {MOST_SENTENCES:,}."
        )
    if (longest := max(len(words(sentence)) for sentence in sentences)) > MOST_WORDS:
        raise ValueError(f"{path} has a sentence of {longest:,} words; the limit is {MOST_WORDS}.")
    if len(set(ratings > 0)) < 2:
        raise ValueError(f"{path} needs both negative and positive ratings.")
    return sentences, np.where(ratings > 0, "positive", "negative")


def words(sentence: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", sentence.lower())


def vocabulary_of(sentences: list[str]) -> list[str]:
    counts = Counter(word for sentence in sentences for word in words(sentence))
    return [word for word, _ in counts.most_common(LARGEST_VOCABULARY)]


def numbered(sentences: list[str], vocabulary: list[str]) -> Array:
    """Number the words from 1, a sentence a row. Unknown words are padding, like the rows' ends."""
    numbers = {word: number for number, word in enumerate(vocabulary, 1)}
    rows = [[numbers.get(word, 0) for word in words(sentence)] for sentence in sentences]
    longest = max(map(len, rows))
    return np.array([row + [0] * (longest - len(row)) for row in rows])
