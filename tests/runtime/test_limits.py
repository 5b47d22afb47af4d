"""Time limits follow the suite's measured time, and load uses none of them up."""

import os
import shlex
import subprocess
import threading
import time
from dataclasses import replace

import pytest

from fixloop.judge import running
from fixloop.judge.grading import judge
from fixloop.judge.running import ReferenceFails
from fixloop.runtime import environment, script, testrun
from fixloop.runtime.testrun import SuiteRun
from fixloop.sandbox import Result, clock, slots
from fixloop.source.patch import diff
from support.calc import FIXED, KEY, LOCK, TASK, TREE, tree_of

SLOW = tree_of({"tests/test_add.py": "import time\ndef test_add(): time.sleep(0.3)"})


@pytest.fixture(autouse=True)
def nothing_measured(monkeypatch):
    monkeypatch.setattr(testrun, "_measured", {})
    monkeypatch.setattr(testrun, "_endless", set())
    monkeypatch.setattr(script, "_slowest", {})
    monkeypatch.setattr(running, "SECONDS", 0.1)


def test_a_suite_that_is_slower_than_the_least_limit_is_judged_to_its_end():
    patch = diff(TREE, TREE | tree_of({"calc.py": f"# Another fix.\n{FIXED}"}))
    assert judge(TASK, replace(KEY, hidden=SLOW), patch).resolved


def test_a_patch_that_hangs_fails(monkeypatch):
    monkeypatch.setattr(testrun, "SLOWDOWN", 1)
    verdict = judge(TASK, KEY, diff(TREE, TREE | tree_of({"calc.py": "while True: pass"})))
    assert (verdict.resolved, verdict.reason) == (False, "the test run ended early")


def test_a_fix_is_not_failed_for_a_test_that_hangs_once(monkeypatch):
    monkeypatch.setattr(running, "SECONDS", 3)
    race = f"import time\ndef test_add(): time.time() > {time.time() + 3} or time.sleep(999)"
    measure = testrun._run

    def timed(*given):  # The reference's run must give no longer limit, however busy the machine.
        run = measure(*given)
        return replace(run, seconds=0.59) if run.complete else run

    monkeypatch.setattr(testrun, "_run", timed)
    patch = diff(TREE, TREE | tree_of({"calc.py": f"# Another fix.\n{FIXED}"}))
    assert judge(TASK, replace(KEY, hidden=tree_of({"tests/test_add.py": race})), patch).resolved


def test_a_time_out_that_the_reference_fix_shares_is_no_verdict(monkeypatch):
    monkeypatch.setattr(testrun, "LONGEST", 0.1)
    with pytest.raises(ReferenceFails, match="the tests do not finish"):
        judge(TASK, replace(KEY, hidden=SLOW), KEY.fix)


def test_a_reproducer_may_take_as_long_as_the_slowest_test():
    built, tree, source = environment.build(LOCK), TREE | SLOW, "import time; time.sleep(0.3)"
    assert script.run_script(built, tree, source, 0.1).status == "hits the time limit"
    assert script.run_script(built, tree, source, 0.1, pristine=tree).passed


def outcome(passed, waited):
    passing = frozenset({"a.py::f2p", "a.py::p2p"} if passed else {"a.py::f2p"})
    return SuiteRun(passing, {}, True, False, "", seconds=1, waited=waited)


@pytest.mark.parametrize(
    ("runs", "passes"),
    [
        ([outcome(False, 0)], False),
        ([outcome(False, 3), outcome(True, 3)], True),
        ([outcome(False, 3), outcome(False, 0)], False),
        ([outcome(False, 3), outcome(False, 3), outcome(True, 3)], False),
        ([outcome(False, 3), outcome(False, 3), outcome(False, 3)], None),
    ],
)
def test_a_failure_on_a_busy_machine_is_tried_again_and_compared(monkeypatch, runs, passes):
    left = iter(runs)
    monkeypatch.setattr(running, "run_graded", lambda *_: next(left))
    tree = {"a.py": TREE["calc.py"]}
    arguments = (None, tree, ["a.py::f2p"], ["a.py::p2p"], tree)
    if passes is None:
        with pytest.raises(ReferenceFails, match="while the machine is busy"):
            running.run_despite_load(*arguments)
    else:
        assert ("a.py::p2p" in running.run_despite_load(*arguments).passed) is passes
    assert next(left, None) is None


@pytest.mark.parametrize(
    ("threads", "wall"),
    [
        pytest.param([(1, 0)], 10, id="a core of its own"),
        pytest.param([(0, 0)], 10, id="asleep"),
        pytest.param([(0.25, 0.75)], 40, id="a quarter of a core"),
        pytest.param([(0.125, 0.875)] * 8, 10, id="crowded out by its own threads"),
    ],
)
def test_only_waiting_for_others_stops_a_jobs_clock(monkeypatch, threads, wall):
    now = 0

    def scheduled(_):
        return {
            str(n): (ran * now * 1e9, queued * now * 1e9) for n, (ran, queued) in enumerate(threads)
        }

    monkeypatch.setattr(clock, "_scheduled", scheduled)
    monkeypatch.setattr(clock, "time", type("Time", (), {"monotonic": lambda: now}))
    job = clock.JobClock(os.getpid())
    while not job.passed(10):
        now += 1
    assert now == wall


def test_a_job_that_shares_its_core_is_credited_with_the_wait():
    source = (
        "import os, time\n"
        "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\n"
        "while time.process_time() < 0.6: pass\n"
    )
    files = {"reproducer.py": source, "request.json": '{"observer": null}'}
    rival = f"taskset -c {min(os.sched_getaffinity(0))} sh -c 'while :; do :; done'"
    with subprocess.Popen(shlex.split(rival)) as busy:
        try:
            result = environment.build(LOCK).run("fixloop_script", TREE, files)
        finally:
            busy.kill()
    assert result.exit_code == 0
    assert result.waited > 0


def test_no_more_sandboxes_run_than_there_are_workers_and_waiting_is_not_counted(monkeypatch):
    monkeypatch.setenv(slots.WORKERS, "2")
    built, live, most, waits = environment.build(LOCK), [], [], []
    pair = threading.Barrier(2)

    def run(*_):
        live.append(None)
        pair.wait(60)
        time.sleep(0.05)
        most.append(len(live))
        live.pop()
        return Result(0, "", b"", None)

    def play():
        built.run("fixloop_script", {}, {})  # With no source, no job compiles it first.
        waits.append(time.monotonic() - slots.clock())

    monkeypatch.setattr("fixloop.runtime.launcher.run_shared", run)
    threads = [threading.Thread(target=play) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(most), max(most)) == (8, 2)
    assert max(waits) > 0.001
