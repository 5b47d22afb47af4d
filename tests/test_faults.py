"""Stages are killed, interrupted, starved of disk and run twice at once, and lose nothing.

Training and a server that dies have tests of their own, beside the trainer's and the client's.
Set $FAULT_SEED to strike at other moments.
"""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from fixloop.cli import app, main
from fixloop.source.patch import diff
from fixloop.tasks.taskset import TaskSet
from support.calc import BUGGY, FIXED, HIDDEN, KEY, VISIBLE
from support.projects import fixloop, fixloop_json, task_folder
from support.repositories import commit
from support.servers import FIXING_IN_BASH, playing, serving, turn_of

COMMAND = [sys.executable, "-m", "fixloop"]
ONE_AT_A_TIME = {"FIXLOOP_WORKERS": "1"}
LOGS = {"tasks": "tasks.jsonl", "generate": "episodes.jsonl", "grade": "episodes.jsonl"}


@dataclass
class Stage:
    words: list
    log: str
    folder: Path
    """What an unbroken run wrote."""
    seconds: float

    def command(self, output):
        return [*COMMAND, *map(str, self.words), "-o", str(output)]

    def assert_same(self, output):
        assert records_of(output) == records_of(self.folder) != {}
        assert result_of(output) == result_of(self.folder)
        assert not list(output.rglob("*.part"))


def records_of(folder):
    found = {path.name: path.read_bytes().splitlines() for path in folder.glob("*.jsonl")}
    found.get("episodes.jsonl", []).sort()  # Logged as they finish.
    return found


def result_of(folder):
    return json.loads((folder / "fixloop.json").read_text())["result"]


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    here, found = tmp_path_factory.mktemp("unbroken"), {}

    def run(name, *words):
        began = time.monotonic()
        fixloop_json(*words, "-o", here / name)
        found[name] = Stage(list(words), LOGS[name], here / name, time.monotonic() - began)

    run("tasks", "tasks", "mutate", "sample:shop", "--count", 6, "--mix", "easy")
    tasks = TaskSet(here / "tasks")
    rows = [{"instance_id": id, "model_patch": entry.fix} for id, entry in tasks.entries.items()]
    (here / "predictions.json").write_text(json.dumps(rows[1:]))
    run("generate", "generate", here / "tasks", "--tools", "compact")
    run("grade", "grade", here / "tasks", here / "predictions.json")
    return found


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def whole_lines(path):
    data = path.read_bytes() if path.exists() else b""
    return data[: data.rfind(b"\n") + 1]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_cleared(processes, scratch):
    wait_for(lambda: not any(map(is_alive, processes)) and not list(scratch.iterdir()), 30)


def seeded(name):
    return random.Random(f"{name}{os.environ.get('FAULT_SEED', 0)}")


@pytest.mark.parametrize("name", LOGS)
def test_a_stage_that_is_killed_and_interrupted_ends_as_an_unbroken_one(stages, name, tmp_path):
    stage, rng = stages[name], seeded(name)
    output, scratch = tmp_path / "out", tmp_path / "tmp"
    scratch.mkdir()
    log, kept = output / stage.log, b""
    for blow in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        process = psutil.Popen(
            stage.command(output),
            env=os.environ | {"TMPDIR": str(scratch)},
            stderr=subprocess.PIPE,
            text=True,
            # A shell that starts a job in the background has it ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            start_new_session=True,
        )
        if blow == signal.SIGINT:
            wait_for(lambda p=process, k=kept: whole_lines(log) != k or p.poll() is not None)
        else:
            time.sleep(rng.uniform(0.05, 0.5) * stage.seconds)
        children = process.children(recursive=True) if process.poll() is None else []
        if process.poll() is None:
            (os.killpg if blow == signal.SIGINT else os.kill)(process.pid, blow)
        said = process.communicate()[1]
        assert "Traceback" not in said
        is_done = (output / "fixloop.json").exists() and result_of(output) is not None
        assert is_done or process.returncode == (130 if blow == signal.SIGINT else -9), said
        assert (process.returncode == 130) == ("again to resume" in said)
        wait_until_cleared(children, scratch)
        if log.exists():  # `generate` removes its log once it is done.
            assert whole_lines(log).startswith(kept), "finished work was lost, or done again"
            kept = whole_lines(log)
    assert kept
    last = subprocess.run(stage.command(output), capture_output=True, text=True, check=True)
    assert f"{name}: 0/" not in last.stderr, "it began again from nothing"
    stage.assert_same(output)


def run_here(words, output):
    """In this process, which spares the imports."""
    assert not app([*map(str, words), "-o", str(output)], standalone_mode=False)


def killed(place, words, log, parts=2):
    """An unbroken stage, and the folder of one that got kill -9 in the part after `log` began."""
    began = time.monotonic()
    run_here(words, place / "unbroken")
    stage = Stage(words, log, place / "unbroken", time.monotonic() - began)
    delay = seeded(words[0] + log).uniform(0, 0.6) * stage.seconds / parts
    (scratch := place / "tmp").mkdir()
    # Importing torch makes a folder in $TMPDIR, unless it is given another.
    variables = {"TMPDIR": str(scratch), "TORCHINDUCTOR_CACHE_DIR": str(place / "torch")}
    for attempt in range(4):  # A blow that comes after the end proves nothing.
        output = place / f"killed-{attempt}"
        process = psutil.Popen(stage.command(output), env=os.environ | variables | ONE_AT_A_TIME)
        wait_for(lambda p=process, o=output: p.poll() is not None or whole_lines(o / log))
        time.sleep(delay / 4**attempt)
        if process.poll() is None:
            children = process.children(recursive=True)
            process.kill()
            process.wait()
            wait_until_cleared(children, scratch)
        if result_of(output) is None:
            assert process.returncode == -9
            return stage, output
    pytest.fail("It always ended before it could be killed.")


def assert_resumes(stage, output, label, capsys):
    kept = whole_lines(output / stage.log)
    capsys.readouterr()
    run_here(stage.words, output)
    assert f"{label}: {len(kept.splitlines())}/2, starting" in capsys.readouterr().err
    assert whole_lines(output / stage.log).startswith(kept)
    stage.assert_same(output)


@pytest.fixture
def clone(tmp_path):
    """Its last two commits each fix a bug. The flags spare it the packages of their day."""
    folder, halved = tmp_path / "calc", "\n\ndef half(a):\n    return a // 2\n"
    start = commit(folder, "Start", {"calc.py": BUGGY + halved, "tests/test_double.py": VISIBLE})
    commit(folder, "Fix adding", {"calc.py": FIXED + halved, "tests/test_add.py": HIDDEN})
    test = "from calc import half\n\n\ndef test_half():\n    assert half(3) == 1.5\n"
    files = {"calc.py": FIXED + halved.replace("//", "/"), "tests/test_half.py": test}
    commit(folder, "Fix rounding in half", files)
    (tmp_path / "pins.txt").write_text("pytest\n")
    return SimpleNamespace(folder=folder, start=start, flags=["--pins", tmp_path / "pins.txt"])


def test_mining_resumes_after_kill_9(clone, tmp_path, capsys):
    words = ["tasks", "mine", clone.folder, "--count", 2, *clone.flags]
    assert_resumes(*killed(tmp_path, words, "tasks.jsonl"), "tasks", capsys)


def test_importing_rows_resumes_after_kill_9(clone, tmp_path, capsys):
    row = {
        "repo": "acme/calc",
        "base_commit": clone.start,
        "problem_statement": "Adding is wrong.",
        "patch": KEY.fix,
        "test_patch": diff({}, KEY.hidden),
        "FAIL_TO_PASS": KEY.fail_to_pass,
        "PASS_TO_PASS": KEY.pass_to_pass,
    }
    (tmp_path / "rows.json").write_text(json.dumps([row | {"instance_id": id} for id in "ab"]))
    words = ["tasks", "import", tmp_path / "rows.json", "--repo", clone.folder, *clone.flags]
    assert_resumes(*killed(tmp_path, words, "tasks.jsonl"), "rows", capsys)


def test_eval_resumes_after_kill_9(tmp_path, monkeypatch, capsys):
    run_here(["tasks", "import", task_folder(tmp_path / "add")], tmp_path / "tasks")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(playing()) as server:
        words = ["eval", tmp_path / "tasks", "--model", "m", "--base-url", server.url]
        words += ["--samples", 2, "--temperature", 1, "--batch", 1, "--protocol", "bash"]
        stage, run = killed(tmp_path, words, "episodes.jsonl")
        left = 2 - len(whole_lines(run / stage.log).splitlines())
        server.requests.clear()
        assert_resumes(stage, run, "eval", capsys)
    assert [*map(turn_of, server.requests)].count(len(FIXING_IN_BASH) - 1) == left


@pytest.mark.model
def test_the_whole_loop_resumes_after_kill_9(tmp_path, shared_baselines):
    words = ["run", Path(__file__).parent / "stored/v1/recipe.toml"]
    parts = ("eval-tasks", "train-tasks", "data", "adapter", "untuned", "tuned")
    log = f"{seeded('run').choice(parts[1:])}/fixloop.json"
    stage, output = killed(tmp_path, words, log, len(parts))
    finished = [p.parent for p in output.glob("*/fixloop.json") if result_of(p.parent) is not None]
    written = {path: path.stat().st_mtime_ns for part in finished for path in part.glob("*")}
    run_here(words, output)
    # A finished stage may still have had a log or checkpoints to remove.
    assert written and all(p.stat().st_mtime_ns == at for p, at in written.items() if p.exists())
    assert not list(output.rglob("*.part"))
    for part in parts:
        assert records_of(output / part) == records_of(stage.folder / part)
    weights = "adapter/adapter_model.safetensors"
    assert (output / weights).read_bytes() == (stage.folder / weights).read_bytes()
    assert (output / "report.html").exists() and result_of(output) == result_of(stage.folder)


@pytest.mark.parametrize("name", LOGS)
def test_a_full_disk_is_reported_and_the_same_command_resumes(stages, name, tmp_path):
    stage, disk = stages[name], tmp_path / "disk"
    disk.mkdir()
    # Room for all but the last page of what the stage writes.
    pages = sum(-(-p.stat().st_size // 4096) for p in stage.folder.rglob("*") if p.is_file())
    command = shlex.join(stage.command(disk / "out"))
    script = f"""
        head -c {2**20 - 4096 * (pages - 1)} /dev/zero > disk/ballast
        {command} 2> said; echo $? > code
        rm disk/ballast && {command} && cp -r disk/out out
    """
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(2**20), "--tmpfs", disk]
    subprocess.run([*small, "--chdir", tmp_path, "sh", "-c", script], check=True)
    said = (tmp_path / "said").read_text()
    assert (tmp_path / "code").read_text() == "3\n", said
    assert "No space left" in said and "again to resume" in said and "Traceback" not in said
    stage.assert_same(tmp_path / "out")


def test_two_commands_on_one_folder_do_not_corrupt_it(stages, tmp_path):
    stage = stages["tasks"]
    both = [
        subprocess.Popen(stage.command(tmp_path), stderr=subprocess.PIPE, text=True) for _ in "ab"
    ]
    said = [process.communicate()[1] for process in both]
    assert sorted(process.returncode for process in both) == [0, 2]
    assert "Another command is writing" in "".join(said)
    stage.assert_same(tmp_path)


@pytest.mark.parametrize("name", LOGS)
def test_no_stage_writes_into_a_folder_that_is_not_its_own(stages, name, tmp_path):
    (tmp_path / stages[name].log).write_text("mine")
    other = stages["grade" if name == "tasks" else "tasks"].folder
    for folder in (tmp_path, other):
        before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
        assert fixloop(*stages[name].words, "-o", folder).returncode == 2
        assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(12, "Cannot allocate memory"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
        RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
    ids=range(5),
)
def test_running_out_of_memory_gives_a_remedy_and_exit_code_3(error, monkeypatch, capsys):
    def exhausted(*arguments, **named):
        raise error

    monkeypatch.setattr("fixloop.cli.app", exhausted)
    with pytest.raises(SystemExit, match="3"):
        main()
    said = capsys.readouterr().err
    assert said.startswith("fixloop: Out of memory") and "lower --batch" in said
