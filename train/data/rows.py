"""Loads what `train` learns from: data folders, data sets and other agents' trajectory files."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from fixloop.agent.tools.toolsets import listed_in
from fixloop.agent.traces.columns import filled_cells, take_conversation, take_failure
from fixloop.agent.traces.reading import is_document, is_event, read_traces, traces_of
from fixloop.agent.traces.trace import Trace
from fixloop.agent.trajectory import DEMONSTRATIONS, Demonstration
from fixloop.config import TrainSettings
from fixloop.config.episode import Toolset
from fixloop.console.escaping import one_line
from fixloop.errors import BadInput
from fixloop.storage.store import (
    MANIFEST,
    check_count,
    differences,
    digest_files,
    open_input,
    read_records,
)
from fixloop.train.data.report import ReadReport, Tally
from fixloop.train.data.sources import Source, locate, rows_of, unpacked
from fixloop.train.data.turns import training_messages

_LISTED = 5
_COLUMNS = 12
_EXPECTED = 'a row is an object with a "messages" list, ShareGPT turns or an agent run'
_IDS = ("task_id", "instance_id", "id")
_LOGGED = ("response", "kwargs")  # A gateway's log has the reply and the tools in these.
_MEDIA = ("images", "image", "videos", "audios")


class Data(NamedTuple):
    rows: list[Demonstration]
    digest: str
    """The digest of the files' bytes, by which a finished adapter is recognised."""
    episode: dict[str, Any] | None
    """The episode settings that the data folders were made with. None without such a folder."""
    read: tuple[ReadReport, ...]

    @property
    def tools(self) -> Toolset:
        """`compact` if some rows list its tools and none lists `full`'s. Otherwise `full`."""
        prompts = {row.messages[0].content for row in self.rows}
        explained = {tool.is_explained for prompt in prompts for tool in listed_in(prompt)}
        return "compact" if explained == {False} else "full"


def load(paths: Sequence[Path], settings: TrainSettings | None = None) -> Data:
    """Loads training rows. Each path is a folder that `generate` wrote, or a source of rows."""
    rows: list[Demonstration] = []
    files: list[Path] = []
    reports, episode = [], None
    for path in paths:
        if not (path / MANIFEST).exists():
            source = locate(path)
            found, tally = _read_source(path, source, settings or TrainSettings())
            reports.append(ReadReport.of(str(path), found, tally, source.split, source.unread))
            files += source.files
            rows += found
            continue
        manifest = open_input(path, "trajectories")
        made_with = manifest.settings["episode"]
        if changes := differences(episode or made_with, made_with):
            raise BadInput(
                f"{path} was made with other episode settings than the folders before it "
                f"({'; '.join(changes)}). Generate all of them with the same settings."
            )
        episode = made_with
        files.append(path / DEMONSTRATIONS)
        stored = [*read_records(files[-1], Demonstration)]
        made = manifest.result or {}
        written = made.get("kept") and made["kept"] + sum(made.get("drills", {}).values())
        check_count(files[-1], len(stored), written)
        reports.append(ReadReport.of(str(path), stored, Tally(rows=len(stored))))
        rows += stored
    return Data(rows, digest_files(*files), episode, tuple(reports))


def _read_source(
    path: Path, source: Source, settings: TrainSettings
) -> tuple[list[Demonstration], Tally]:
    kept: list[Demonstration] = []
    faults, tally = [], Tally()
    for file in source.files:
        name = file.relative_to(path) if path in file.parents else file.name
        found: list[Demonstration] = []
        try:
            for unit, number, row in _rows(unpacked(file)):
                tally.rows += 1
                try:
                    found += [*_demonstrations(row, f"{name}:{number}", settings, tally)]
                except BadInput as fault:
                    faults.append(f"{file}, {unit} {number}: {fault}")
        except BadInput as fault:  # A damaged file is left out whole.
            faults.append(str(fault).removesuffix("."))
        else:
            kept += found
    if faults and not (settings.skip_bad_rows and kept):
        more = [f"{len(faults) - _LISTED} more are bad."] if faults[_LISTED:] else []
        remedy = [f"--skip-bad-rows trains on the other {len(kept):,}."] if kept else []
        raise BadInput("\n".join([*(f"{fault}." for fault in faults[:_LISTED]), *more, *remedy]))
    if faults:
        tally.left_out[f"bad rows or files, the first at {faults[0]}"] = len(faults)
    if not (kept or tally.left_out):
        raise BadInput(f'{path} has no rows. Each line is an object with a "messages" list.')
    if not kept:
        reasons = "; ".join(f"{count:,} {why}" for why, count in tally.left_out.items())
        raise BadInput(f"There is nothing to train on in {path}. Left out: {reasons}.")
    return kept, tally


def _rows(file: Path) -> Iterator[tuple[str, int, Any]]:
    """Yields a file's rows, or its traces if the whole file is one agent's log."""
    rows = rows_of(file)
    if (first := next(rows, None)) is None:
        return
    if is_event(first[2]):
        yield from (("trace", number, trace) for number, trace in enumerate(read_traces(file), 1))
    else:
        yield from chain([first], rows)


def _demonstrations(
    given: Any, name: str, settings: TrainSettings, tally: Tally
) -> Iterator[Demonstration]:
    if not isinstance(given, dict | Trace):
        raise BadInput(_EXPECTED)
    row = filled_cells(given) if isinstance(given, dict) else {}
    if isinstance(given, dict) and not row:
        tally.ignored["empty rows"] += 1
        return
    if row.get("train") is False:
        tally.left_out['marked "train": false'] += 1
        return
    if (failure := take_failure(row)) and not settings.keep_failed:
        tally.left_out[f'failed, going by "{failure}" (--keep-failed keeps them)'] += 1
        return
    if media := next((key for key in _MEDIA if isinstance(row.get(key), list | dict)), None):
        raise BadInput(f'it has "{media}", and only text is trained on')
    conversation = take_conversation(row, tally)
    if not (conversation or isinstance(given, Trace) or is_document(row)):
        columns = one_line(", ".join([*map(str, given)][:_COLUMNS]))
        raise BadInput(f"{_EXPECTED}. Its columns: {columns}")
    traces = [given] if isinstance(given, Trace) else traces_of(row | (conversation or {}))
    task = next((row.pop(key) for key in _IDS if key in row), name)
    project, bug_class = (str(row.pop(key, "")) for key in ("project", "bug_class"))
    functions = row.pop("functions") if isinstance(row.get("functions"), list) else ()
    for trace in traces:
        # A user can correct a row of a data set, but not what an agent logged.
        if is_row := bool(conversation) and trace.format == "messages":
            tally.columns.update(row.keys() - {k for k in _LOGGED if isinstance(row.get(k), dict)})
        if trace.gaps and is_row:
            raise BadInput(f"{trace.gaps[0]}: a conversation must be whole, and must be text")
        if trace.gaps:
            tally.left_out[f"incomplete, as {trace.gaps[0]}"] += 1
            continue
        messages = training_messages(trace, tally)
        tally.ignored.update(trace.ignored)
        tally.ignored["links to other files"] += len(trace.linked)
        if any(message.loss for message in messages):
            yield Demonstration(
                task_id=str(task),
                project=project,
                bug_class=bug_class,
                messages=messages,
                functions=tuple(map(str, functions)),
                tools=trace.tools,
                source="user",
            )
        elif is_row:
            raise BadInput("no assistant message carries loss, so there is nothing to learn")
        else:
            tally.left_out["with no assistant turn"] += 1
