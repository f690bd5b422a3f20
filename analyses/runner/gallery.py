"""Run analyses, and index all that a folder holds, from this run or an earlier one."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Self

from workbench.analyses.runner.catalogue import FIRST_FIVE, SHEETS, Entry, catalogue
from workbench.analyses.runner.folder import check_folder
from workbench.analyses.runner.request import Request
from workbench.analyses.runner.result import PAGE, Result
from workbench.analyses.runner.workers import conduct_all, default_jobs
from workbench.api.reporting.pages import PAGES, write_page
from workbench.api.storage.files import check_destination


class Card(NamedTuple):
    entry: Entry
    result: Result | None  # None if it has not been run into this folder
    link: str

    @classmethod
    def of(cls, entry: Entry, out: Path) -> Self:
        result, link = Result.load(out / entry.name), f"{entry.name}/{PAGE}"
        return cls(entry, result, link if result and (out / link).exists() else "")


def run_gallery(
    entries: Sequence[Entry], request: Request, jobs: int | None = None
) -> dict[str, Result]:
    """One analysis prints as it goes. Of several, each prints when it ends, to keep it whole."""
    if jobs is not None and jobs < 1:
        raise ValueError(f"--jobs must be at least 1, got {jobs}.")
    index = request.out / "index.html"
    request.out.mkdir(parents=True, exist_ok=True)
    check_destination(index, PAGES["gallery"])
    for entry in entries:
        check_folder(entry, request)
    known = catalogue().values()
    listed = (e for e in known if e in entries or Card.of(e, request.out).link)
    request = request._replace(gallery=tuple(listed))
    if len(entries) == 1:
        from workbench.analyses.runner.conduct import conduct

        results = {entries[0].name: conduct(entries[0], request)}
        write_index(index)
    else:
        results = _run_several(entries, request, min(jobs or default_jobs(), len(entries)), index)
    print(f"The gallery is {index}")
    return results


def write_index(index: Path) -> None:
    topics: dict[str, list[Card]] = {}
    sheets: dict[str, dict[str, list[Card]]] = {f"{id}: {name}": {} for id, name in SHEETS.items()}
    cards = [Card.of(entry, index.parent) for entry in catalogue().values()]
    for card in (card for card in cards if card.result):
        topics.setdefault(card.entry.topic, []).append(card)
    asked = [(question, card) for card in cards for question in card.entry.questions]
    for question, card in sorted(asked, key=lambda pair: pair[0]):
        if (sheet := question.partition("-")[0]) in SHEETS:
            sheets[f"{sheet}: {SHEETS[sheet]}"].setdefault(question, []).append(card)
    results = [card.result for card in cards if card.result]
    first = [card for card in cards if card.link and card.entry.name in FIRST_FIVE]
    values = {"first": first, "topics": topics, "sheets": sheets, "results": results}
    write_page(index, "gallery", title="workbench · The analyses", **values)


def _run_several(
    entries: Sequence[Entry], request: Request, jobs: int, index: Path
) -> dict[str, Result]:
    began, results = time.perf_counter(), dict[str, Result]()

    def announce(line: str) -> None:
        progress = f"{len(results)}/{len(entries)} done, {time.perf_counter() - began:.0f} s"
        print(f"[{progress}] {line}", file=sys.stderr, flush=True)

    announce(f"Running {len(entries)} analyses, {jobs} at a time.")
    with closing(conduct_all(entries, request, jobs, announce)) as finished:
        for entry, result, printed in finished:
            results[entry.name] = result
            write_index(index)
            print(f"\n{printed}", flush=True)
            announce(f"{entry.name}: {result.sentence}")
    results = {entry.name: results[entry.name] for entry in entries}
    width = max(map(len, results))
    print()
    for name, result in results.items():
        mark = "ok" if result.as_expected else "FAILED"
        print(f"{mark:6}  {name:{width}}  {result.seconds:4.0f} s  {result.sentence}")
    return results
