"""Writes the manifest of a packaged set, such as `real30`, from task sets that `tasks mine` made.

It takes the tasks that have a reproducer, newest first and from each set in turn. The
repositories come from $FIXLOOP_CLONES, or else from GitHub.
"""

import argparse
from itertools import zip_longest
from pathlib import Path

from fixloop.data_gen.real.clones import find_clone
from fixloop.data_gen.sets.packaged import MANIFESTS
from fixloop.data_gen.sets.real_pinning import pin
from fixloop.tasks.taskset import TaskSet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("count", type=int)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--skip", action="append", default=[], help="A commit to leave out.")
    arguments = parser.parse_args()
    usable = [
        [
            (tasks, entry)
            for entry in tasks.entries.values()
            if entry.reproducer and not entry.origin.fix_commit.startswith(tuple(arguments.skip))
        ]
        for tasks in map(TaskSet, arguments.sets)
    ]
    chosen = [pair for turn in zip_longest(*usable) for pair in turn if pair][: arguments.count]
    if len(chosen) < arguments.count:
        parser.error(f"only {len(chosen)} tasks have a reproducer")
    pinned = [pin(tasks, entry.id, find_clone([entry.origin.repo])) for tasks, entry in chosen]
    pinned.sort(key=lambda task: (task.origin.repo, task.origin.created_at))
    lines = (f"{task.model_dump_json(exclude_defaults=True)}\n" for task in pinned)
    (MANIFESTS / f"{arguments.name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
