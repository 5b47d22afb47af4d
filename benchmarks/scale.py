"""Makes 2,000 trajectories from seven real projects, and measures time and memory.

    python benchmarks/scale.py FOLDER [--tasks N] [--replay-every N] [--peer SRC]

A stage that has finished keeps its figures. One that was interrupted resumes, and is then not
timed, so use a new folder for a measurement. `--peer` measures the src folder of release 78de6a7,
whose only mix, tools and thoughts are those asked for here.
"""

import argparse
import contextlib
import ctypes
import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil

from fixloop.config import load_recipe
from fixloop.sandbox.descendants import descendants

GENERATE = ["--episodes", "5", "--per-task", "5", "--view-lines", "30"]
STYLE = ["--tools", "compact", "--thoughts", "terse"]
SET_CHILD_SUBREAPER = 36
# Only the command can read its last high-water mark. Its rusage would count this script's too.
DRIVER = """
import pathlib, sys
from fixloop.cli import main
status = pathlib.Path(sys.argv.pop(1))
try:
    main()
finally:
    status.write_text(pathlib.Path("/proc/self/status").read_text())
"""


def cpu_seconds():
    """The CPU time of all descendants, including the first process that each sandbox orphans."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def tree_mib():
    """The memory of all descendants. A page that several of them share counts for each."""
    total = 0
    for pid in descendants(os.getpid()):
        with contextlib.suppress(psutil.Error):
            total += psutil.Process(pid).memory_info().rss
    return total >> 20


def measured(folder, name, arguments, is_resumed=False, log=None):
    """Runs a command. What it spends before `log` exists is counted as setup too."""
    record, printed = folder / f"{name}.json", folder / f"{name}.out"
    if record.exists():
        return json.loads(record.read_text())
    status = folder / f"{name}.status"
    command = [sys.executable, "-c", DRIVER, status, *map(str, arguments), "--json"]
    started, used, resident, trees, loads = time.monotonic(), cpu_seconds(), [], [], []
    setup = 0
    with printed.open("w") as output:
        process = psutil.Popen(command, stdout=output, stdin=subprocess.DEVNULL)
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                resident.append(process.memory_info().rss >> 20)
                trees.append(tree_mib())
                loads.append(os.getloadavg()[0])
                ended = cpu_seconds() - used
                if log and not log.exists():
                    setup = ended + sum(process.cpu_times()[:4])
                time.sleep(0.2)
        process.wait()  # Its time counts only once its last thread has ended.
    result = json.loads(printed.read_text() or '{"error": "It printed nothing."}')
    printed.unlink()
    if "error" in result:
        sys.exit(f"{name}: {result['error']}")
    timing = {
        "wall_seconds": round(time.monotonic() - started),
        "cpu_seconds": round(cpu_seconds() - used),
        "setup_cpu_seconds": round(setup),
        "mean_load": round(sum(loads) / len(loads), 1),
        "driver_peak_mib": int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) >> 10,
        "sampled_tree_peak_mib": max(trees),
        "sampled_driver_mib_by_quarter": [
            max(resident[len(resident) * n // 4 : len(resident) * (n + 1) // 4], default=0)
            for n in range(4)
        ],
    }
    status.unlink()
    if isinstance(result.get("tasks"), list):
        result = {"tasks": len(result["tasks"])}
    figures = result | ({} if is_resumed else timing)
    record.write_text(json.dumps(figures))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", type=int, default=600)
    parser.add_argument("--replay-every", type=int, default=1)
    parser.add_argument("--peer", type=Path)
    given = parser.parse_args()
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folder, tasks, data = given.folder, given.folder / "tasks", given.folder / "data"
    folder.mkdir(parents=True, exist_ok=True)
    wanted = load_recipe(str(Path(__file__).parent / "worth/recipe.toml")).train_tasks
    classes = [word for name in wanted.classes for word in ("--class", name)]
    mutate = ["tasks", "mutate", *wanted.sources, *classes, "-o", tasks, "--count", given.tasks]
    generate = ["generate", tasks, "-o", data, *GENERATE]
    replay = ["data", "replay", data, tasks, "--every", given.replay_every]
    if given.peer:
        os.environ["PYTHONPATH"] = str(given.peer.resolve())
    else:
        mutate, generate = [*mutate, "--mix", wanted.mix], [*generate, *STYLE]
    figures = {
        "tasks": measured(folder, "mutate", mutate, tasks.exists(), tasks / "tasks.jsonl"),
        "generate": measured(folder, "generate", generate, data.exists()),
        "replay": measured(folder, "replay", replay),
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
