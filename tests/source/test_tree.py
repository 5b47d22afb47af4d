"""Trees move between folders, archives and memory without links followed or history kept."""

import gzip
import io
import os
import tarfile

import pytest

from fixloop.errors import BadInput
from fixloop.source.tree import File, pack, read_tree, unpack, write_tree
from support.calc import tree_of

TREE = {"a/b.py": File(b"x"), "link": File(b"a", "120000"), "run": File(b"y", "100755")}
CLUTTER = [".git/objects/ab", "a/__pycache__/b.cpython-311.pyc", "old.pyc", "sub/.git", ".hg/x"]


@pytest.mark.parametrize("tree", [TREE, {}])
def test_a_tree_survives_a_folder_and_an_archive(tree, tmp_path):
    write_tree(tree, tmp_path / "new")
    assert read_tree(tmp_path / "new") == unpack(gzip.compress(pack(tree))) == tree


def test_equal_trees_pack_to_equal_bytes():
    assert pack(TREE) == pack(dict(reversed(TREE.items())))


def test_history_and_bytecode_are_left_out(tmp_path):
    write_tree(TREE, tmp_path)
    for path in CLUTTER:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("the fix")
    assert read_tree(tmp_path) == TREE
    assert unpack(pack(TREE | tree_of(dict.fromkeys(CLUTTER, "the fix")))) == TREE


def test_links_are_not_followed_and_a_fifo_is_not_opened(tmp_path):
    write_tree(tree_of({"outside/decoy": "decoy", "project/x": ""}), tmp_path)
    (tmp_path / "project/file").symlink_to("../outside/decoy")
    (tmp_path / "project/folder").symlink_to("../outside")
    os.mkfifo(tmp_path / "project/fifo")
    assert read_tree(tmp_path / "project") == {
        "file": File(b"../outside/decoy", "120000"),
        "folder": File(b"../outside", "120000"),
        "x": File(b""),
    }


def test_nothing_is_written_through_a_link_or_over_other_files(tmp_path):
    with pytest.raises(BadInput, match="not a folder"):
        write_tree({"up": File(b"..", "120000"), "up/x": File(b"")}, tmp_path / "new")
    (tmp_path / "theirs").touch()
    with pytest.raises(BadInput, match="not an empty folder"):
        write_tree(TREE, tmp_path)
    assert os.listdir(tmp_path) == ["theirs"]


@pytest.mark.parametrize("name", ["missing", "file"])
def test_only_a_folder_can_be_read(name, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="not a folder"):
        read_tree(tmp_path / name)


@pytest.mark.parametrize(
    "data",
    [b"no archive", gzip.compress(pack(TREE))[:60], pack(tree_of({"../x": ""}))],
    ids=["not an archive", "cut short", "leaves its folder"],
)
def test_a_bad_archive_is_refused(data):
    with pytest.raises(BadInput):
        unpack(data)


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 2), ("MAX_FILES", 2)])
def test_a_folder_over_a_limit_is_refused_unread(tmp_path, monkeypatch, limit, value):
    write_tree(TREE, tmp_path)
    monkeypatch.setattr(f"fixloop.source.tree.{limit}", value)
    monkeypatch.delattr("fixloop.source.tree._read_file")
    with pytest.raises(BadInput, match="holds more than"):
        read_tree(tmp_path)


def test_an_archive_is_what_tarfile_writes_since_its_hash_names_stored_projects():
    tree = TREE | tree_of({"é" * 80: bytes(512), "z": bytes(7000)})
    buffer = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(pack(tree))) as ours,
        tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as theirs,
    ):
        for member in ours:
            theirs.addfile(member, ours.extractfile(member) if member.isfile() else None)
    assert pack(tree) == buffer.getvalue()


def test_the_size_limit_counts_hard_links(tmp_path, monkeypatch):
    write_tree(tree_of({"a": bytes(600)}), tmp_path)
    os.link(tmp_path / "a", tmp_path / "b")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(tmp_path, ".")
    assert unpack(buffer.getvalue()) == read_tree(tmp_path)
    monkeypatch.setattr("fixloop.source.tree.MAX_BYTES", 1000)
    with pytest.raises(BadInput, match="more than"):
        unpack(buffer.getvalue())
    with pytest.raises(BadInput, match="more than"):
        read_tree(tmp_path)
