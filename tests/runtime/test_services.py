"""--env, --setup and --service, with real PostgreSQL and Redis servers in the real sandbox."""

import json
import socket
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from fixloop.config import MutateSettings, Overrides, from_flags
from fixloop.data_gen.injection.validator import Validator
from fixloop.data_gen.project.baseline import measure
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.data_gen.real.formats.harbor import export_harbor
from fixloop.errors import BadInput, MachineFault
from fixloop.judge.grading import judge
from fixloop.runtime import services
from fixloop.runtime.environment import build
from fixloop.runtime.launcher import launch_fields
from fixloop.runtime.script import run_script
from fixloop.sandbox import SANDBOX, Job
from fixloop.source.patch import diff
from fixloop.source.tree import read_tree
from support.calc import FIXED, KEY, LOCK, TASK, TREE, tree_of
from support.projects import task_folder

pytestmark = pytest.mark.usefixtures("programs")

TEXT = 'it\'s "$HOME" `é`\n= 1'
RANDOM = "q7Zt3Lw9Xk2Vb8Nm5Rd1Hs6Yc4"
QUERIES = f"""import os, subprocess
def sql(query):
    return subprocess.check_output(["psql", os.environ["DATABASE_URL"], "-Atc", query], text=True)
def test_add():
    from calc import add
    assert os.environ["NOTE"] == {TEXT!r}
    assert subprocess.check_output(["redis-cli", "incr", "runs"]) == b"1\\n"
    assert int(sql("SELECT sum(n) FROM numbers")) == add(1, 2)
"""
OPTIONS = f"""services = ["postgres", "redis"]
setup = "psql -c 'CREATE TABLE numbers AS SELECT generate_series(1, 2) AS n'"
env = {{ NOTE = {json.dumps(TEXT)} }}
"""
COUNTER = """import socket
def ask(command):
    with socket.create_connection(("localhost", 6379)) as server:
        server.sendall(command.encode() + b"\\r\\n")
        return int(server.recv(99)[1:])
def visit():
    return ask("INCRBY visits 1") > 0
def visits():
    return ask("INCRBY visits 0")
def size():
    return 1
"""
COUNTER_TESTS = """import time, counter
def test_none():
    assert counter.visits() == 0 and time.time()
def test_visit():
    assert counter.visit() and time.time()
def test_few():
    assert counter.visits() < 2
def test_size():
    assert counter.size() == 1
"""


@pytest.fixture(scope="module")
def programs():
    try:
        return [services.find(name) for name in services.SERVICES]
    except MachineFault as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("services")
    files = {"task.toml": OPTIONS, "hidden/tests/test_add.py": QUERIES}
    return import_tasks(task_folder(folder / "calc", files), folder / "tasks")


def lock_with(**flags):
    return LOCK.model_copy(update=launch_fields(Overrides(**flags)))


def test_a_task_keeps_its_services_and_each_job_gets_fresh_ones(stored, programs):
    task, key = stored.task("calc"), stored.key("calc")
    assert task.environment.services == tuple((p.service.name, p.version) for p in programs)
    assert key.fail_to_pass == ("tests/test_add.py::test_add",)
    assert judge(task, key, key.fix).resolved


def test_harbor_starts_the_same_services(stored, programs, tmp_path):
    export_harbor(stored, tmp_path / "out")
    task = tmp_path / "out/calc"
    assert f"postgresql={programs[0].version} " in (task / "environment/Dockerfile").read_text()
    with tarfile.open(task / "environment/repo.tar") as archive:
        archive.extractall(tmp_path / "work", filter="data")
    built = build(stored.task("calc").environment)
    mounts = {str(e.folder): e.folder for e in built.exposed() if e.folder.parts[1] != "usr"}
    path = [built.folder / "bin", *(found.folder for found in programs), "/usr/bin", "/bin"]
    grade = "/fixloop/tests/test.sh >/tmp/log 2>&1; cat /tmp/reward.txt"
    job = Job(  # In a sandbox, since the export's servers take their usual ports.
        ["/bin/sh", "-c", f"{grade}; /fixloop/solution/solve.sh; {grade}"],
        read_tree(tmp_path / "work"),
        read_tree(task),
        mounts,
        {"PATH": ":".join(map(str, path)), "VERIFIER_LOGS": "/tmp"},
    )
    assert SANDBOX.run(job).output.split() == ["0", "1"]


def test_no_data_passes_between_forks():
    tree = tree_of({"counter.py": COUNTER, "tests/test_counter.py": COUNTER_TESTS})
    baseline = measure(tree, "counter", Overrides(services=["redis"]))
    assert len(baseline.project.passing) == 4  # None is taken for flaky.
    edits = [("visits 1", "visits 2"), ("return 1", "return 2"), ("> 0", ">= 1")]
    mutants = [tree | tree_of({"counter.py": COUNTER.replace(*edit)}) for edit in edits]
    assert [outcome[:2] for outcome in Validator(baseline).outcomes(mutants)] == [
        (("tests/test_counter.py::test_few",), "suite"),  # It never runs the changed line.
        (("tests/test_counter.py::test_size",), "covering"),
        ((), "suite"),
    ]


def test_a_job_with_a_service_reaches_no_server_of_the_host(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as unix,
    ):
        script = f"""import socket
for family, address in {[(int(s.family), s.getsockname()) for s in (tcp, unix)]}:
    print(socket.socket(family).connect_ex(address) == 0)"""
        Path(unix.getsockname()).chmod(0o777)
        assert run_script(build(lock_with(services=["redis"])), {}, script).output == "False\nFalse"


def test_a_setup_that_fails_from_the_start_is_bad_input():
    with pytest.raises(BadInput, match=r"(?s)no such table.*setup command failed\. It exits 7"):
        measure(TREE, "calc", Overrides(setup="echo no such table; exit 7"))


@pytest.mark.parametrize(
    ("seed", "told"),
    [
        ("raise SystemExit(3)", "exits 3"),
        ("open('tests/test_add.py', 'w').write('def test_add(): pass')", "changes tests/test_add"),
    ],
)
def test_a_patch_that_breaks_or_misuses_the_setup_is_not_resolved(seed, told):
    tree = TREE | tree_of({"seed.py": ""})
    task = replace(TASK, tree=tree, environment=lock_with(setup="python seed.py"))
    verdict = judge(task, KEY, diff(tree, tree | tree_of({"seed.py": seed, "calc.py": FIXED})))
    assert not verdict.resolved
    assert told in verdict.reason


def test_the_shell_outlives_a_failed_setup():
    request = json.dumps({"command": "echo mended", "seconds": 60, "clutter": []})
    result = build(lock_with(setup="false")).run("fixloop_shell", {}, {"request.json": request})
    assert result.output.split("\n")[-3:] == ["The setup command failed. It exits 1.", "mended", ""]


def test_a_server_that_is_missing_or_will_not_start_is_a_machine_fault(tmp_path, monkeypatch):
    task = replace(TASK, environment=LOCK.model_copy(update={"services": (("redis", "99"),)}))
    with pytest.raises(MachineFault, match="-c conda-forge redis-server=99"):
        judge(task, KEY, KEY.fix)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/redis-server").write_text("#!/bin/sh\necho v=99.1 is broken\n")
    (tmp_path / "bin/redis-server").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    with pytest.raises(MachineFault, match=r"redis did not start: v=99\.1 is broken"):
        judge(task, KEY, KEY.fix)


def test_a_sandbox_without_its_own_network_refuses_services(monkeypatch):
    monkeypatch.setenv("FIXLOOP_SANDBOX", "none")
    with pytest.raises(MachineFault, match="needs the bubblewrap sandbox"):
        lock_with(services=["redis"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"env": ["HOME"]}, "never taken from this machine"),
        ({"env": ["PYTHONPATH=src"]}, "--import-path"),
        ({"env": {"DEBUG": True}}, "DEBUG in quotes"),
        ({"env": ["A=\0"]}, "null character"),
        ({"env": [f"API_KEY={RANDOM}"]}, "API_KEY looks like a real secret"),
        ({"setup": f"psql postgres://app:{RANDOM}@db.acme.io/app"}, "looks like a real secret"),
        ({"services": ["mysql"]}, "'postgres' or 'redis'"),
    ],
)
def test_bad_settings_are_refused(flags, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        from_flags(MutateSettings, sources=["."], **flags)
    assert RANDOM not in str(refusal.value)


def test_made_up_secrets_pass_and_the_last_value_wins():
    url = "postgresql+asyncpg://app:apppass@localhost/test"
    lock = lock_with(env=["SECRET_KEY=a", f"DATABASE_URL={url}", "SECRET_KEY=changethis"])
    assert lock.env == (("DATABASE_URL", url), ("SECRET_KEY", "changethis"))
    assert lock_with().model_dump().keys().isdisjoint({"env", "setup", "services"})


@pytest.mark.parametrize(("name", "own"), [("redis", []), ("postgres", ["share/postgresql"])])
def test_a_server_in_the_home_folder_does_not_bring_the_users_data(tmp_path, name, own):
    for folder in ("bin", "lib", "share/keyrings", "share/postgresql"):
        (tmp_path / folder).mkdir(parents=True)
    mounts = services.Installed(services.SERVICES[name], tmp_path / "bin", "1").mounts()
    assert [*mounts.values()] == [tmp_path / folder for folder in ("bin", "lib", *own)]
