"""Versioned output folders that resume after an interruption and refuse changed settings."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from fixloop import __version__
from fixloop.console.progress import say
from fixloop.errors import BadInput, Unavailable
from fixloop.storage.textfiles import read_lines
from fixloop.storage.validation import explain

MANIFEST = "fixloop.json"
REJECTED = "rejected.jsonl"

Format = Literal["tasks", "trajectories", "adapter", "run", "export", "pipeline"]
VERSIONS: dict[Format, int] = dict.fromkeys(get_args(Format), 1)
_WORK = ("tasks.jsonl", "train.jsonl", "episodes.jsonl", "attempts.jsonl", "checkpoints/*")


class Record(BaseModel):
    """A frozen value that is stored, or read from a user's file."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


AnyRecord = TypeVar("AnyRecord", bound=Record)


class Manifest(Record):
    format: Format
    version: int
    fixloop: str
    created: str
    settings: dict[str, Any]
    """Everything that decides the folder's content."""
    result: dict[str, Any] | None = None
    """Set once the folder is complete."""
    abandoned: bool = False
    """Whether bad input stopped the work before any was kept, so other settings may reuse it."""

    @field_validator("settings", "result")
    @classmethod
    def with_toolset(cls, fields: dict[str, Any] | None) -> dict[str, Any] | None:
        """Episode settings that name no toolset are from before there were two."""
        if fields and isinstance(episode := fields.get("episode"), dict) and episode:
            return fields | {"episode": episode | {"tools": episode.get("tools", "compact")}}
        return fields


class Output:
    """A folder that this process alone is writing."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest

    def append(self, name: str, record: Record) -> None:
        with (self.path / name).open("a+b") as log:
            _drop_torn_line(log)
            log.write(record.model_dump_json().encode() + b"\n")

    def resume(self, name: str, kind: type[AnyRecord]) -> Iterator[AnyRecord]:
        """The records already logged, less a last line that an interruption cut short."""
        with (self.path / name).open("a+b") as log:
            _drop_torn_line(log)
        return read_records(self.path / name, kind)

    def finish(self, result: Mapping[str, Any]) -> None:
        """Marks the folder complete.

        It syncs the files first, so a power cut cannot lose results.
        """
        for path in filter(Path.is_file, self.path.rglob("*")):
            with path.open("rb") as file:
                os.fsync(file.fileno())
        self.manifest = self.manifest.model_copy(update={"result": dict(result)})
        write_record(self.path / MANIFEST, self.manifest)


def _drop_torn_line(log: BinaryIO) -> None:
    size = log.seek(0, os.SEEK_END)
    if size and os.pread(log.fileno(), 1, size - 1) != b"\n":
        log.seek(0)
        log.truncate(sum(len(line) for line in log if line.endswith(b"\n")))


@contextmanager
def open_output(path: Path, kind: Format, settings: Mapping[str, Any]) -> Iterator[Output]:
    """Creates the folder, or reopens one that the same settings began."""
    wanted = Manifest.with_toolset(json.loads(json.dumps(settings))) or {}
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot create the folder {path}: {error.strerror}.") from error
    lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BadInput(f"Another command is writing {path}. Wait for it to end.") from error
        output = Output(path, _claim(path, kind, wanted))
        try:
            yield output
        except (BadInput, Unavailable):
            has_work = any(file.stat().st_size for name in _WORK for file in path.glob(name))
            if output.manifest.result is None and not has_work:
                write_record(
                    path / MANIFEST, output.manifest.model_copy(update={"abandoned": True})
                )
            raise
    finally:
        os.close(lock)


def _claim(path: Path, kind: Format, settings: dict[str, Any]) -> Manifest:
    if (path / MANIFEST).exists():
        manifest = _read_manifest(path, kind, " Choose a new output folder.")
        if not manifest.abandoned:
            if changes := differences(manifest.settings, settings):
                raise BadInput(
                    f"{path} was made with other inputs or settings ({'; '.join(changes)}). "
                    "Choose a new output folder, or delete this one."
                )
            return manifest
        (path / REJECTED).unlink(missing_ok=True)
    elif any(entry.name != f".{MANIFEST}.part" for entry in path.iterdir()):
        raise BadInput(f"{path} holds files that fixloop did not write. Choose an empty folder.")
    created = datetime.now(UTC).isoformat(timespec="seconds")
    manifest = Manifest(
        format=kind, version=VERSIONS[kind], fixloop=__version__, created=created, settings=settings
    )
    try:
        write_record(path / MANIFEST, manifest)
    except OSError as error:
        raise BadInput(f"Cannot write in the folder {path}: {error.strerror}.") from error
    return manifest


def begun_with(folder: Path) -> dict[str, Any]:
    """The settings of the output in this folder, finished or not. Empty if there is none."""
    with suppress(OSError, ValueError):  # `open_output` reports any damage.
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        return {} if manifest.abandoned else manifest.settings
    return {}


def is_finished(folder: Path, kind: Format) -> bool:
    try:
        open_input(folder, kind)
    except BadInput:
        return False
    return True


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    found = []
    for key in sorted({*old, *new}):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            found += [f"{key}.{change}" for change in differences(before, after)]
        elif before != after:
            found.append(f"{key}: {before!r}, then {after!r}")
    return found


def open_input(path: Path, kind: Format, unfinished: bool = False) -> Manifest:
    """The manifest of a complete folder or, with `unfinished`, of any."""
    manifest = _read_manifest(path, kind)
    if manifest.result is None and not unfinished:
        raise BadInput(f"{path} is unfinished. Run the command that began it again, to resume.")
    return manifest


def _read_manifest(path: Path, kind: Format, if_other_kind: str = "") -> Manifest:
    if not path.exists():
        raise BadInput(f"{path} does not exist.")
    if not (path / MANIFEST).is_file():
        raise BadInput(f"{path} is not a fixloop {kind} folder: it has no {MANIFEST}.")
    try:
        fields = json.loads((path / MANIFEST).read_bytes())
        # These two come first: a newer version may differ in every other field.
        if fields["format"] != kind:
            raise BadInput(
                f"{path} has the format {fields['format']!r}, not {kind!r}.{if_other_kind}"
            )
        if fields["version"] > VERSIONS[kind]:
            raise BadInput(
                f"{path} has {kind} format version {fields['version']}, and this fixloop reads "
                f"up to {VERSIONS[kind]}. Upgrade fixloop."
            )
        return Manifest.model_validate(fields)
    except OSError as error:
        raise BadInput(f"Cannot read {path / MANIFEST}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path / MANIFEST} is damaged: {error}") from error


def read_records(
    path: Path, kind: type[AnyRecord], unique: str | None = None
) -> Iterator[AnyRecord]:
    """Reads a JSONL file of records. `unique` names a field in which no two may agree."""
    if not path.is_file():
        raise BadInput(f"{path} is missing.")
    seen: dict[str, int] = {}
    for number, line in read_lines(path):
        try:
            record = kind.model_validate_json(line)
        except ValidationError as error:
            is_cut = error.errors()[0]["msg"].startswith("Invalid JSON: EOF")
            cause = "the row is cut short." if is_cut else explain(error)
            raise BadInput(f"{path}, line {number}: {cause}") from error
        if unique and seen.setdefault(value := getattr(record, unique), number) != number:
            raise BadInput(f"{path}, line {number}: line {seen[value]} has the {unique} {value!r}.")
        yield record


def check_count(path: Path, found: int, written: int | None) -> None:
    """Checks a file's row count against the manifest's. An emptied file is an error.

    Any other difference is only a warning, since users filter their rows on purpose.
    """
    if written and not found:
        raise BadInput(f"{path} is empty, and was written with {written} rows. Make it again.")
    if written is not None and found != written:
        say(
            f"{path} has {found} rows, and was written with {written}. "
            "Unless you changed it, it is damaged: make it again."
        )


def write_record(path: Path, record: Record) -> None:
    write_whole(path, record.model_dump_json(indent=2).encode() + b"\n")


def write_whole(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Writes a file atomically: readers see the old content or the new, never a part."""
    part = path.with_name(f".{path.name}.part")
    while True:
        with part.open("ab") as file:
            # Another thread or command may have held the lock, and renamed this very file.
            fcntl.flock(file, fcntl.LOCK_EX)
            if not _is_at(file, part):
                continue
            try:
                file.truncate(0)
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                os.fsync(file.fileno())
                part.replace(path)
            except OSError:
                part.unlink(missing_ok=True)
                raise
            return


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def digest(*parts: bytes | str | list[bytes]) -> str:
    """A short hash of the parts. A list counts as its chunks joined."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        chunks = data if isinstance(data, list) else [data]
        state.update(b"%d:" % sum(map(len, chunks)))
        for chunk in chunks:
            state.update(chunk)
    return state.hexdigest()[:16]


def digest_files(*paths: Path) -> str:
    hashes = []
    for path in paths:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").digest())
    return digest(*hashes)


def digest_lines(path: Path) -> str:
    """A JSONL file's digest, ignoring encoding, line endings and blank lines.

    It equals what `digest_files` gave for the file as fixloop wrote it.
    """
    state = hashlib.sha256()
    for _, line in read_lines(path):
        state.update(line + b"\n")
    return digest(state.digest())
