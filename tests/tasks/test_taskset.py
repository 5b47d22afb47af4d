"""A task set's rows, after an editor or an accident."""

import pytest

from fixloop.errors import BadInput
from fixloop.storage.store import digest_files, open_output
from fixloop.tasks.taskset import TASKS, Entry, TaskSet

TEXTS = dict.fromkeys(["project", "bug_class", "issue", "setup", "fix", "reproducer"], "é\u2028")
A, B = (Entry(id=id, hidden=(), fail_to_pass=(), **TEXTS).model_dump_json() for id in "ab")


def opened(folder, text, encoding="utf-8"):
    with open_output(folder, "tasks", {}) as output:
        (folder / TASKS).write_bytes(text.encode(encoding))
        output.finish({"tasks": 2})
    return TaskSet(folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_set_is_the_same_however_it_was_saved(tmp_path, encoding, capsys):
    written = opened(tmp_path, f"{A}\n{B}\n")
    assert written.digest == digest_files(tmp_path / TASKS)
    saved = opened(tmp_path, f"{A}\r\n\r\n{B}", encoding)
    assert (saved.entries, saved.digest) == (written.entries, written.digest)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{A}\n{A}\n", "tasks.jsonl, line 2: line 1 has the id 'a'"),
        (f"{A}\n{B[:-9]}", "tasks.jsonl, line 2: the row is cut short"),
        ("", "tasks.jsonl is empty"),
    ],
)
def test_damaged_rows_are_refused(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        opened(tmp_path, text)


def test_an_unfinished_set_gives_its_whole_rows(tmp_path, capsys):
    with open_output(tmp_path, "tasks", {}):
        (tmp_path / TASKS).write_text(A[:-9])
        with pytest.raises(BadInput, match="unfinished, and has no task yet"):
            TaskSet(tmp_path)
        (tmp_path / TASKS).write_text(f"{A}\n{B[:-9]}")
        assert [*TaskSet(tmp_path).entries] == ["a"]
    assert "unfinished. Using the 1 tasks" in capsys.readouterr().err


def test_filtered_rows_give_a_warning(tmp_path, capsys):
    assert [*opened(tmp_path, B).entries] == ["b"]
    assert "has 1 rows, and was written with 2" in capsys.readouterr().err
