"""Output folders resume, and never mix in what does not belong."""

import json
import subprocess
import sys

import pytest

from fixloop.errors import BadInput
from fixloop.storage.store import MANIFEST, Record, digest, open_input, open_output, read_records

SETTINGS = {"seed": 1, "agent": {"max_turns": 24}, "sources": ("a",)}


class Row(Record):
    text: str


def enter(path, kind="run", settings=SETTINGS):
    with open_output(path, kind, settings) as output:
        return output.manifest


@pytest.fixture
def torn(tmp_path):
    with open_output(tmp_path, "run", SETTINGS) as output:
        output.append("log", Row(text="one\n\u2028é"))
    with (tmp_path / "log").open("ab") as log:
        log.write(b'{"text":"tw\xc3')
    return tmp_path


def test_resuming_drops_a_torn_line_and_keeps_the_rest(torn):
    with open_output(torn, "run", SETTINGS) as output:
        assert list(output.resume("log", Row)) == [Row(text="one\n\u2028é")]
        assert list(output.resume("not begun", Row)) == []


def test_a_record_is_never_glued_to_a_torn_line(torn):
    with open_output(torn, "run", SETTINGS) as output:
        output.append("log", Row(text="two"))
    assert [row.text[:3] for row in read_records(torn / "log", Row)] == ["one", "two"]


def test_a_damaged_record_is_named_by_its_line(tmp_path):
    (tmp_path / "log").write_text('{"text": "a"}\n{"text": 1}\n')
    with pytest.raises(BadInput, match="line 2: text"):
        list(read_records(tmp_path / "log", Row))


def test_a_folder_can_be_read_only_once_it_is_finished(tmp_path):
    with open_output(tmp_path, "run", SETTINGS) as output:
        with pytest.raises(BadInput, match="unfinished"):
            open_input(tmp_path, "run")
        output.finish({"tasks": 3})
    assert open_input(tmp_path, "run").result == enter(tmp_path).result == {"tasks": 3}


def test_changed_settings_are_refused_by_name(tmp_path):
    first = enter(tmp_path)
    with pytest.raises(BadInput, match=r"agent\.max_turns: 24, then 9"):
        enter(tmp_path, settings=SETTINGS | {"agent": {"max_turns": 9}})
    assert enter(tmp_path) == first


def test_another_commands_output_folder_is_refused_with_a_remedy(tmp_path):
    with open_output(tmp_path, "run", {}):
        pass
    remedy = "'run', not 'export'. Choose a new output folder"
    with pytest.raises(BadInput, match=remedy), open_output(tmp_path, "export", {}):
        pass


def test_a_foreign_folder_is_refused_and_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(BadInput, match="did not write"):
        enter(tmp_path)
    with pytest.raises(BadInput, match="not a fixloop run folder"):
        open_input(tmp_path, "run")
    with pytest.raises(BadInput, match="Cannot create"):
        enter(tmp_path / "thesis.tex")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_folder_interrupted_while_its_manifest_was_written_is_begun_again(tmp_path):
    (tmp_path / f".{MANIFEST}.part").write_text("{")
    enter(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [MANIFEST]


@pytest.mark.parametrize("opener", [enter, open_input])
@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (json.dumps({"format": "run", "version": 99, "new": 1}), "Upgrade fixloop"),
        (json.dumps({"format": "tasks", "version": 1}), "'tasks', not 'run'"),
        (json.dumps({"format": "run", "version": 1}), "damaged"),
        ("[]", "damaged"),
        ("{", "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_refused(opener, manifest, complaint, tmp_path):
    (tmp_path / MANIFEST).write_text(manifest)
    with pytest.raises(BadInput, match=complaint):
        opener(tmp_path, "run")


def test_a_second_writer_is_refused_until_the_first_has_died(tmp_path):
    code = (
        "import pathlib, sys; from fixloop.storage.store import open_output\n"
        "with open_output(pathlib.Path(sys.argv[1]), 'run', {}): print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(BadInput, match="Another command"):
            enter(tmp_path, settings={})
        first.kill()
    assert enter(tmp_path, settings={}).result is None


def test_a_digest_depends_on_where_its_parts_end():
    assert digest("ab", "c") != digest("a", "bc")
