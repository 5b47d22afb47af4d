"""The conformance suite on each kind of sandbox, and how a kind is chosen."""

import json
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path

import psutil
import pytest

from fixloop.errors import BadInput, MachineFault
from fixloop.judge.grading import judge
from fixloop.runtime import environment
from fixloop.runtime.script import run_script
from fixloop.sandbox import SANDBOX, Bubblewrap, Job, Limits, landlock
from fixloop.sandbox.bare import Bare
from fixloop.sandbox.choice import choose
from fixloop.sandbox.conformance import GUARDS, try_guards
from fixloop.sandbox.landlock import Landlock
from fixloop.source import pythons
from support.calc import KEY, LOCK, TASK, TREE, tree_of

PYTHON = Path(sys.base_prefix, "bin", f"python{pythons.PYTHON}").resolve()
SYSTEM_PYTHON = Path("/usr/bin/python3").resolve()
needs_landlock = pytest.mark.skipif(not landlock.version(), reason="this kernel has no Landlock")
KINDS = [
    pytest.param(Bubblewrap(), id="bubblewrap"),
    pytest.param(Landlock(), id="landlock", marks=needs_landlock),
    pytest.param(Landlock(newest=1), id="landlock-of-linux-5.13", marks=needs_landlock),
]


def broken(sandbox, python=PYTHON):
    held = dict(try_guards(sandbox, python))
    assert list(held) == list(GUARDS)
    return [name for name in held if not held[name]]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    return tmp_path


@pytest.fixture
def no_bubblewrap(tmp_path):
    """A PATH on which bubblewrap fails as it does where user namespaces are denied."""
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: Permission denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    return f"{tmp_path}:{os.environ['PATH']}"


@pytest.mark.parametrize("sandbox", KINDS)
def test_every_guard_holds(sandbox):
    assert broken(sandbox) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs as an ordinary user")
@pytest.mark.skipif(not SYSTEM_PYTHON.exists(), reason="an ordinary user needs a system Python")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("sandbox", KINDS)
def test_every_guard_holds_for_an_ordinary_user(sandbox):
    sandbox.run(Job(["/bin/true"]))  # Finishes lazy imports while our own code can be read.
    if (child := os.fork()) == 0:
        try:
            home = subprocess.check_output(["mktemp", "-d", "-p", "/tmp"], text=True).strip()
            os.chown(home, 4242, 4242)
            os.setgroups([])
            os.setgid(4242)
            os.setuid(4242)
            sys.executable, os.environ["HOME"] = str(SYSTEM_PYTHON), home
            found = broken(sandbox, SYSTEM_PYTHON)
            os.rmdir(home)
            assert found == []
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_the_suite_fails_where_there_are_no_walls():
    walls = ["answer key", "home folder", "writing outside", "metadata outside"]
    walls += ["other processes", "network", "links and FIFOs"]
    assert broken(Bare()) == walls


@needs_landlock
def test_landlock_shows_the_paths_that_bubblewrap_shows_and_leaves_no_folder(scratch):
    job = Job(["/bin/sh", "-c", "pwd; cat $A; mkdir -p a/b; chmod 000 a/b a; exit 7"])
    job = Job(job.command, support=tree_of({"c": "2"}), variables={"A": "/fixloop/c"})
    result = Landlock().run(job)
    assert (result.output, result.exit_code) == ("/work\n2", 7)
    assert not list(scratch.iterdir())


@needs_landlock
def test_landlock_masks_the_packages_beside_an_interpreter(tmp_path):
    for name in ["site-packages/a.py", "os.py"]:
        (path := tmp_path / "python3.99" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    (tmp_path / "python3.99" / "link").symlink_to("site-packages")
    script = "cd $BASE/python3.99; cat os.py site-packages/a.py link/a.py 2>/dev/null"
    job = Job(["/bin/sh", "-c", script], mounts={"/base": tmp_path}, variables={"BASE": "/base"})
    assert Landlock().run(job).output == "os.py"


@needs_landlock
def test_a_landlock_job_and_its_folder_go_when_fixloop_is_killed(scratch):
    code = (
        "from fixloop.sandbox.landlock import *\n"
        "Landlock().run(Job(['/bin/sh', '-c', 'setsid sleep 30 & sleep 30']))"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as host:
        running = []
        while sum(p.name() == "sleep" for p in running if p.is_running()) < 2:
            assert host.poll() is None
            time.sleep(0.1)
            running = psutil.Process(host.pid).children(recursive=True)
        host.kill()
    _, alive = psutil.wait_procs(running, timeout=20)
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []
    assert not list(scratch.iterdir())


@needs_landlock
def test_a_landlock_job_stopped_as_it_starts_leaves_no_folder_and_no_descriptor(scratch):
    Landlock().run(Job(["/bin/true"]))
    before = os.listdir("/proc/self/fd")
    assert Landlock().run(Job(["sleep", "20"], limits=Limits(seconds=0))).exceeded == "time"
    assert os.listdir("/proc/self/fd") == before
    assert not list(scratch.iterdir())


@needs_landlock
def test_scripts_and_verdicts_are_the_same_under_both_kinds(monkeypatch):
    script = "import asyncio, calc, tempfile\ntempfile.mkdtemp()\nasyncio.run(asyncio.sleep(0))\n"
    script += "print(calc.__file__)\ncalc.add(1, None)"
    seen = []
    for kind in ("bubblewrap", "landlock"):
        monkeypatch.setenv("FIXLOOP_SANDBOX", kind)
        assert SANDBOX.kind == kind
        output = run_script(environment.build(LOCK), TREE, script).output
        seen.append((output, judge(TASK, KEY, KEY.fix).resolved, judge(TASK, KEY, "").resolved))
    assert seen[0] == seen[1]
    assert "calc.py:2: return a - b" in seen[0][0]
    assert seen[0][1:] == (True, False)


@needs_landlock
def test_doctor_falls_back_to_landlock_and_says_how_to_repair_bubblewrap(no_bubblewrap):
    done = subprocess.run(
        [sys.executable, "-m", "fixloop", "doctor", "--json"],
        env=os.environ | {"PATH": no_bubblewrap},
        capture_output=True,
    )
    found = json.loads(done.stdout)
    checks = {check["name"]: check for check in found["checks"]}
    assert found["sandbox"] == "landlock"
    assert all(checks[name]["ok"] for name in GUARDS)
    assert not checks["bubblewrap"]["ok"]
    remedies = ("sysctl", "--security-opt", "apparmor_parser")
    assert any(remedy in checks["bubblewrap"]["detail"] for remedy in remedies)


def test_with_neither_kind_it_refuses_and_names_each_remedy(no_bubblewrap, monkeypatch):
    monkeypatch.setenv("PATH", no_bubblewrap)
    monkeypatch.setattr(landlock, "version", lambda: 0)
    with pytest.raises(MachineFault, match=r"(?s)bubblewrap: .*Linux 5.13.*--sandbox none"):
        choose("auto")
    assert choose("none").kind == "none"
    with pytest.raises(BadInput, match="no sandbox 'docker'"):
        choose("docker")
