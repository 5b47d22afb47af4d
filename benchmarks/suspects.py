"""Measures how often the faulty function is among the suspects that follow a failing reproducer.

    python benchmarks/suspects.py TASKS... [--traces FOLDER] [--crashes]

Each task's own reproducer is traced. The answer key only scores the ranking. With --traces, the
raw evidence is kept, so that a changed ranking is scored without running anything.
"""

import argparse
import pickle
import re
from collections import Counter
from pathlib import Path

from fixloop.agent.suspects.ranking import ranked
from fixloop.agent.suspects.report import SHOWN, gather
from fixloop.data_gen.reproducers.examples import WRONG_RESULT
from fixloop.runtime.workspace import Workspace
from fixloop.tasks.taskset import TaskSet

COLUMNS = ("tasks", "top 1", "top 5", "by order", "trivial", "unnamed", "unnamed top 5")


def evidence(tasks, entry, folder):
    kept = folder and folder / f"{entry.id}.pickle"
    if kept and kept.exists():
        return pickle.loads(kept.read_bytes())
    found = gather(Workspace(tasks.task(entry.id)), entry.reproducer)
    if kept:
        folder.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(pickle.dumps(found))
    return found


def score(entry, executed, passing):
    """Which columns the task counts in. `by order` ranks the function that ran last first."""

    def is_found(functions):
        return any(f"{f.path}::{f.name}" in entry.functions for f in functions)

    best = ranked(executed, passing)[:SHOWN]
    latest = sorted(executed, key=lambda f: -max(time for *_, time in f.branches))[:SHOWN]
    names = [re.split(r"[:.]", function)[-1] for function in entry.functions]
    is_unnamed = not any(re.search(rf"\b{name}\b", entry.issue) for name in names)
    facts = (True, is_found(best[:1]), is_found(best), is_found(latest), len(executed) <= SHOWN)
    facts += (is_unnamed, is_unnamed and is_found(best))
    return Counter(column for column, holds in zip(COLUMNS, facts, strict=True) if holds)


def row(name, counts):
    print(f"| {name} | {' | '.join(str(counts[column]) for column in COLUMNS)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--traces", type=Path)
    parser.add_argument("--crashes", action="store_true", help="score those, not wrong results")
    options = parser.parse_args()
    print(f"| set | {' | '.join(COLUMNS)} |")
    total = Counter()
    for folder in options.sets:
        tasks, counts = TaskSet(folder), Counter()
        for entry in tasks.entries.values():
            if entry.reproducer and (entry.symptom != WRONG_RESULT) == options.crashes:
                counts += score(entry, *evidence(tasks, entry, options.traces))
        row(folder.name, counts)
        total += counts
    row("all", total)


if __name__ == "__main__":
    main()
