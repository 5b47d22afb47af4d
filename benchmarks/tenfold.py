"""Time and memory of each stage at a size, and at ten times that size.

    python benchmarks/tenfold.py FOLDER [--tasks N] [--stages N] [--source SOURCE]...

The sample libraries, toolz and a model with tiny random weights keep fixloop's own costs in view:
those of a long suite or a real model grow with the count alone.
"""

import argparse
import ctypes
import json
import sys
from itertools import islice
from pathlib import Path

from scale import SET_CHILD_SUBREAPER, measured

from fixloop.data_gen.project.sources import SAMPLES
from fixloop.tasks.taskset import TaskSet

sys.path.append(str(Path(__file__).parent.parent / "tests"))

COST = "{cpu_seconds} s of CPU, driver {driver_peak_mib} MiB, tree {sampled_tree_peak_mib} MiB"
STORED = ("tasks/tasks.jsonl", "data/train.jsonl")


def stages(folder, count, sources):
    tasks, data, adapter = folder / "tasks", folder / "data", folder / "adapter"
    yield "tasks mutate", ["tasks", "mutate", *sources, "--count", count, "-o", tasks]
    yield "generate", ["generate", tasks, "--tools=compact", "--thoughts=terse", "-o", data]
    from support.models import save_family

    if not (model := folder.parent / "model").exists():
        save_family("smollm2", model)
    yield "train", ["train", data, "--model", model, "-o", adapter]
    tuned = ["--model", model, "--adapter", adapter, "--allow-overlap", "--turn-tokens", 16]
    yield "eval", ["eval", tasks, *tuned, "-o", folder / "run"]
    fixes = {name: {"model_patch": entry.fix} for name, entry in TaskSet(tasks).entries.items()}
    (folder / "fixes.json").write_text(json.dumps(fixes))
    yield "grade", ["grade", tasks, folder / "fixes.json", "-o", folder / "graded"]
    yield "compare", ["compare", folder / "run", folder / "graded", "-o", folder / "report.html"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", type=int, default=100, help="The smaller size.")
    parser.add_argument("--stages", type=int, help="Run only the first so many.")
    parser.add_argument("--source", action="append", help="In place of the samples and toolz.")
    given = parser.parse_args()
    samples = sorted(f"sample:{file.parent.name}" for file in SAMPLES.glob("*/pyproject.toml"))
    sources = given.source or [*samples, "pypi:toolz==1.0.0"]
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for count in (given.tasks, 10 * given.tasks):
        (folder := given.folder / str(count)).mkdir(parents=True, exist_ok=True)
        for name, arguments in islice(stages(folder, count, sources), given.stages):
            is_resumed = arguments[-1].is_dir()
            found = measured(folder, name.replace(" ", "-") + "-cost", arguments, is_resumed)
            cost = COST.format(**found) if "driver_peak_mib" in found else "resumed, not measured"
            print(f"{count} tasks, {name}: {cost}", flush=True)
        made = len(TaskSet(folder / "tasks").entries)
        sizes = [(folder / file).stat().st_size // made for file in STORED]
        print(f"{made} tasks made, each with {sizes[0]} bytes of task and {sizes[1]} of data")


if __name__ == "__main__":
    main()
