from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixloop.config import load_recipe
from fixloop.data_gen.sets.packaged import MANIFESTS, open_mined, open_tasks
from fixloop.data_gen.sets.quoting import SHORTEST, quote, unquote
from fixloop.data_gen.sets.real_pinning import PinnedTask, pin
from fixloop.errors import BadInput, MachineFault
from fixloop.source.git import open_repository
from fixloop.storage.store import read_records
from support.projects import fixloop
from support.repositories import commit


@pytest.fixture(scope="module")
def pinned(mined, upstream):
    clone = open_repository(str(upstream.folder))
    return [pin(mined.tasks, mined.ids[name], clone) for name in ("revert", "changed", "fix")]


def manifest_of(folder, pinned):
    (folder / "set.jsonl").write_text("".join(f"{each.model_dump_json()}\n" for each in pinned))
    return folder / "set.jsonl"


def test_a_manifest_holds_no_code_and_rebuilds_the_same_tasks(
    mined, pinned, upstream, tmp_path, monkeypatch
):
    manifest = manifest_of(tmp_path, pinned)
    for code in ("area(2, 3)", "width", "most sizes"):
        assert code not in manifest.read_text()
    monkeypatch.setenv("FIXLOOP_CLONES", str(upstream.folder.parent))
    built = open_mined(manifest)
    assert not any(entry.difficulty for entry in built.entries.values())
    rated = {id: entry.with_difficulty() for id, entry in built.entries.items()}
    assert rated == {each.id: mined.tasks.entries[each.id] for each in pinned}
    assert built.checkout(mined.ids["fix"], tmp_path / "work").history
    monkeypatch.setenv("FIXLOOP_CLONES", str(tmp_path / "gone"))
    assert open_mined(manifest).digest == built.digest


def test_a_task_that_comes_out_differently_is_refused(pinned, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("FIXLOOP_CLONES", str(upstream.folder.parent))
    changed = pinned[0].model_copy(update={"ungraded": ("tests/test_all.py::test_half",)})
    with pytest.raises(MachineFault, match="comes out differently"):
        open_mined(manifest_of(tmp_path, [changed]))


def test_real30_says_which_clone_or_commit_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("FIXLOOP_CLONES", str(tmp_path))
    with pytest.raises(BadInput, match="no clone of andialbrecht/sqlparse"):
        open_tasks("real30")
    for name in ("sqlparse", "marshmallow", "more-itertools"):
        commit(tmp_path / name, "Start", {"a": ""})
    with pytest.raises(BadInput, match=r"lacks the commit .* Run `git fetch`"):
        open_tasks("real30")


def test_review_takes_the_name_for_the_packaged_set(tmp_path, monkeypatch):
    monkeypatch.setenv("FIXLOOP_CLONES", str(tmp_path))
    done = fixloop("review", tmp_path, "real30", "--model", "critic")
    assert "no clone of andialbrecht/sqlparse" in done.stderr


@pytest.mark.parametrize("name", sorted(path.stem for path in MANIFESTS.iterdir()))
def test_a_folder_beside_a_recipe_does_not_replace_a_packaged_set(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / "r.toml").write_text(f'model = "m"\neval_tasks = ["{name}", "./{name}"]')
    assert load_recipe(str(tmp_path / "r.toml")).eval_tasks == (name, str(tmp_path / name))


def tasks_of(name):
    return [*read_records(MANIFESTS / f"{name}.jsonl", PinnedTask)]


def test_the_validation_bugs_share_no_project_with_the_benchmark():
    ours, theirs = ({task.origin.repo for task in tasks_of(name)} for name in ("mined12", "real30"))
    assert ours.isdisjoint(theirs)


@pytest.mark.parametrize(("name", "count"), [("real30", 30), ("mined12", 12)])
def test_a_packaged_set_has_bugs_of_three_projects_each_with_a_reproducer(name, count):
    tasks = tasks_of(name)
    assert len({task.origin.fix_commit for task in tasks}) == len(tasks) == count
    assert len(Counter(task.origin.repo for task in tasks)) == 3
    assert all(task.reproducer and task.fail_to_pass for task in tasks)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("ab", max_size=60), st.text("ab", max_size=30))
def test_a_quotation_restores_the_text_and_copies_nothing(text, source):
    pieces = quote(text, source)
    assert unquote(pieces, source) == text
    for own in (piece for piece in pieces if isinstance(piece, str)):
        assert not any(own[at : at + SHORTEST] in source for at in range(len(own) - SHORTEST + 1))
