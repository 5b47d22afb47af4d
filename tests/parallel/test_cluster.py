"""Two real Ray nodes, which see none of the driver's files, give what this machine gives."""

import json
import os
import subprocess
import sys
from pathlib import Path

from fixloop.eval.results.run import load_run
from support.nodes import CALLS, PORT
from support.projects import fixloop, fixloop_json
from support.servers import playing, serving

TESTS = Path(__file__).parents[1]
LOOPBACK_ONLY = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--tmpfs", "/dev/shm"]


def commands(folder, url):
    tasks = str(folder / "tasks")
    return {
        "tasks": ["tasks", "mutate", "sample:shop", "--count", "4", "--mix", "easy"],
        "run": ["eval", tasks, "--model", "scripted", "--base-url", url],
        "data": ["generate", tasks, "--perfect"],
    }


def played(folder):
    episodes = load_run(folder).episodes
    return {name: (each.trajectory.messages, each.verdict) for name, each in episodes.items()}


def test_results_equal_the_local_ones_even_when_a_node_is_killed(tmp_path):
    local, spread = tmp_path / "driver/local", tmp_path / "driver/spread"
    with serving(playing(CALLS)) as server:
        for name, words in commands(local, server.url).items():
            fixloop_json(*words, "-o", local / name)

    orders = [
        {"words": [*words, "-o", str(spread / name)]}
        for name, words in commands(spread, f"http://127.0.0.1:{PORT}/v1").items()
    ]
    orders[-1]["kill"] = str(spread / "data/episodes.jsonl")
    # The cluster gets another $HOME, where the secret scanner would compile its rules again.
    caches = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")}
    done = subprocess.run(
        [*LOOPBACK_ONLY, sys.executable, "-m", "support.nodes", tmp_path, json.dumps(orders)],
        cwd=TESTS,
        env=os.environ | caches,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr

    for node in ("first", "second"):
        assert list(tmp_path.glob(f"{node}/task-sets/*/tasks.jsonl")), (
            f"the {node} node did no work"
        )
    for log in ("tasks/tasks.jsonl", "data/train.jsonl"):
        assert (spread / log).read_text() == (local / log).read_text() != ""
    assert played(spread / "run") == played(local / "run") != {}


def test_ray_is_never_started_for_the_user(tmp_path):
    done = fixloop("tasks", "mutate", "sample:shop", "-o", tmp_path, "--ray", "local")
    assert done.returncode == 2 and "running cluster" in done.stderr
