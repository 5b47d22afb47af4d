"""An untuned model's funnel under each toolset, on the same tasks and budgets.

    python benchmarks/toolsets.py FOLDER MODEL TASKS... [--each N]

It takes N tasks of each set, in the order of their ids' hashes, and resumes in FOLDER.
"""

import argparse
import json
from pathlib import Path

from fixloop import api
from fixloop.data_gen.sets.join import join
from fixloop.storage.store import digest
from fixloop.tasks.taskset import TaskSet

BUDGETS = {"max_turns": 10, "turn_tokens": 200, "view_lines": 40}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("model")
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--each", type=int, default=4)
    given = parser.parse_args()
    sets = [*map(TaskSet, given.tasks)]
    chosen = [task for tasks in sets for task in sorted(tasks.entries, key=digest)[: given.each]]
    join(sets, tasks := given.folder / "tasks", chosen)
    for tools in ("full", "compact"):
        output = given.folder / f"{Path(given.model).name}-{tools}"
        terms = {"tools": tools, "precision": "full", "example": False, **BUDGETS}
        print(
            json.dumps(api.evaluate(tasks, model=given.model, output=output, **terms)), flush=True
        )


if __name__ == "__main__":
    main()
