"""Large trees, which jobs get from a reused copy on disk. Here every tree counts as large."""

import os
import random
from pathlib import Path

import pytest

from fixloop.errors import BadInput
from fixloop.sandbox import Bubblewrap, Job, Limits, Owner, copies, landlock
from fixloop.sandbox.landlock import Landlock
from fixloop.source.tree import File, folders_of, read_tree
from support.calc import tree_of

TREE = tree_of({"a/one.py": "1", "a/two.py": "2", "b/c/three.py": "3"})
LIST = "find . -mindepth 1 -printf '%p %m\\n' | sort; cat a/* b/c/*"
needs_landlock = pytest.mark.skipif(not landlock.version(), reason="this kernel has no Landlock")
each_kind = pytest.mark.parametrize(
    "sandbox",
    [
        pytest.param(Bubblewrap(), id="bubblewrap"),
        pytest.param(Landlock(), id="landlock", marks=needs_landlock),
    ],
)


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "LARGE_FILES", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield tmp_path
    copies.remove_all()
    assert not os.listdir(tmp_path)


def shell(sandbox, script, tree=TREE, **job):
    return sandbox.run(Job(["/bin/sh", "-c", script], tree, **job))


def test_a_copy_equals_each_tree_in_turn():
    draw, roots = random.Random(0), set()
    files = [File(b"1"), File(b"2"), File(b"1", "100755"), File(b"..", "120000")]
    for _ in range(60):
        paths = {"/".join(draw.choices("ab", k=draw.randint(1, 3))) for _ in range(5)}
        tree = {path: draw.choice(files) for path in sorted(paths - folders_of(paths))}
        with copies.lent(Job([], tree), "any") as copy:
            work = Path(copy.root, "work")
            assert read_tree(work) == tree
            assert len(list(work.rglob("*"))) == len(tree) + len(folders_of(tree))
            roots.add(copy.root)
    assert len(roots) == 1


@pytest.mark.parametrize("added", [{"../x": File(b"")}, {"b": File(b"..", "120000")}])
def test_a_change_that_could_leave_the_copy_is_refused(added):
    shell(Bubblewrap(), "true")
    with pytest.raises(BadInput):
        shell(Bubblewrap(), "true", TREE | added)


@each_kind
def test_a_job_may_write_in_its_project_and_no_later_job_sees_it(sandbox):
    untouched = shell(sandbox, LIST).output
    assert untouched.endswith("./b/c/three.py 644\n123")
    for script in [
        "printf 9 >a/one.py && touch -r a/two.py a/one.py",
        "mkdir a/__pycache__ && ln -s /etc link && mkfifo b/fifo",
        "rm -r a && mkdir a && mv b d && chmod 0 d",
    ]:
        assert shell(sandbox, script).exit_code == 0
        assert shell(sandbox, LIST).output == untouched


@each_kind
def test_a_copy_is_reused_but_an_episode_cannot_tell_what_other_jobs_changed(sandbox):
    def times(tree, owner=None):
        script = "stat -c %z a/one.py a/two.py"
        return shell(sandbox, script, tree, owner=owner).output.splitlines()

    with_fix, with_bug = times(TREE | tree_of({"a/one.py": "fixed"})), times(TREE)
    assert with_fix[0] < with_bug[0]
    assert with_fix[1] == with_bug[1]
    owner = Owner()
    own = times(TREE, owner)
    assert min(own) > max(with_bug)
    assert times(TREE, owner) == own


def test_the_overlay_keeps_the_disk_limit_and_gives_no_capability():
    script = "grep CapEff /proc/self/status; for n in 1 2; do head -c 800000 /dev/zero >$n; done"
    result = shell(Bubblewrap(), f"stat -fc %T .; {script}", limits=Limits(disk=2**20))
    assert result.output.startswith("overlay")
    assert "0000000000000000" in result.output
    assert "No space left" in result.output


def test_idle_copies_are_bounded(temporary, monkeypatch):
    monkeypatch.setattr(copies, "IDLE_BYTES", 30_000)
    for owner in (owners := [Owner() for _ in range(4)]):
        with copies.lent(Job([], TREE, owner=owner), "any"):
            pass
    assert len(os.listdir(temporary)) == 2 < len(owners)
