"""The cost of each tool call in a small project, and in the same project made large.

    python benchmarks/large.py [small] [files] [bytes]

`files` adds 20,000 files (half of them Python, with 1,000 test modules), and `bytes` adds 300 MB.
Each project runs in a process of its own, as a stored task. A cost is CPU seconds, the sandbox's
included: the first episode's, and the least of three more calls.
"""

import ctypes
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from scale import SET_CHILD_SUBREAPER, cpu_seconds

from fixloop.agent.toolbox import Toolbox
from fixloop.agent.trajectory import Call
from fixloop.config import EpisodeSettings
from fixloop.judge.grading import judge
from fixloop.runtime.workspace import Workspace
from fixloop.source.tree import File
from fixloop.tasks.projects import Project, load_project, save_project

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.calc import KEY, LOCK, REPRODUCER, TASK, TREE

FUNCTION = "def step_{n}_{k}(value, scale={k}):\n    return value * scale + {n}\n\n\n"
TEST = (
    "from app.p{p}.m{n} import step_{n}_0\n\n\ndef test_step():\n    assert step_{n}_0(1) == {n}\n"
)
CALLS = {
    "search_code": {"query": "return"},
    "find_files": {"pattern": "*.py"},
    "view_file": {"file_path": "calc.py"},
    "create_reproducer": {"script_code": REPRODUCER},
    "edit_file_replace": {"file_path": "calc.py", "old_str": "a - b", "new_str": "a + b"},
    "verify_fix": {},
    "bash": {"command": "python -c 'import calc'"},
}


def padding(shape):
    if shape == "bytes":
        draw = random.Random(0)
        return {f"data/{n}.bin": File(draw.randbytes(10**6)) for n in range(300)}
    texts = {}
    for n in range(10_000 if shape == "files" else 0):
        body = "".join(FUNCTION.format(n=n, k=k) for k in range(25))
        texts[f"docs/d{n // 20}/page{n}.md"] = f"# Page {n}\n" + "What a step will return.\n" * 60
        if n % 10 == 9:
            texts[f"tests/t{n // 200}/test_m{n}.py"] = TEST.format(p=n // 20, n=n - 1)
        else:
            texts[f"app/p{n // 20}/m{n}.py"] = body
    return {path: File(text.encode()) for path, text in texts.items()}


def timed(work, *arguments):
    before = time.process_time() + cpu_seconds()
    result = work(*arguments)
    return round(time.process_time() + cpu_seconds() - before, 3), result


def measure(folder, name):
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    loading, (_, tree) = timed(load_project, Path(folder), name)
    task, costs = replace(TASK, tree=tree), {"load": [loading]}
    toolbox = Toolbox(Workspace(task), EpisodeSettings())
    toolbox.enforces_order = False
    for _ in range(4):
        toolbox.workspace.tree = dict(tree)
        for tool, arguments in CALLS.items():
            cost, reply = timed(toolbox.call, Call.of(tool, arguments))
            assert not reply.startswith(("Error", "Stopped")), reply
            costs.setdefault(tool, []).append(cost)
        cost, verdict = timed(judge, task, KEY, toolbox.workspace.patch())
        assert toolbox.verified, "verify_fix failed"
        assert verdict.clean, verdict
        costs.setdefault("judge", []).append(cost)
    figures = {tool: [first, min(rest, default=None)] for tool, (first, *rest) in costs.items()}
    print(json.dumps(figures | {"peak_mib": resource.getrusage(0).ru_maxrss >> 10}), flush=True)


def store(folder, shape):
    project = Project(name="calc", environment=LOCK, passing=(), unreliable=())
    print(save_project(Path(folder), project, TREE | padding(shape)))


def main():
    for shape in sys.argv[1:] or ["small", "files", "bytes"]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__]
            name = subprocess.check_output([*command, "store", folder, shape], text=True).strip()
            print(shape, end=" ", flush=True)
            subprocess.run([*command, "measure", folder, name], check=True)


if __name__ == "__main__":
    if step := {"store": store, "measure": measure}.get("".join(sys.argv[1:2])):
        step(*sys.argv[2:])
    else:
        main()
