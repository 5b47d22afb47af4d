"""The user's overrides for a project's environment. Each replaces one detected value."""

import re
from datetime import date, datetime
from pathlib import PurePosixPath
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version
from pydantic import Field, field_validator

from fixloop.console.escaping import without_passwords
from fixloop.storage.store import Record

_RESERVED = re.compile(r"PATH|HOME|PYTHON(PATH|HOME|SAFEPATH)|FIXLOOP_\w*")


class Overrides(Record):
    requirements: tuple[str, ...] = ()
    """Packages to add. One that the project declares too is installed as it is written here."""
    without: tuple[str, ...] = ()
    """Packages to leave out, unless another package needs them."""
    extras: tuple[str, ...] = ()
    """The extras or dependency groups that the tests need."""
    pins: tuple[str, ...] = ()
    """All the requirements. Nothing is read from the project, and nothing is guessed."""
    before: str | None = None
    """A day or a time, in ISO form. Packages that were released later are not used."""
    python: str | None = None
    project_version: str | None = None
    import_paths: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """The files or folders that hold the tests to use."""
    pytest_args: tuple[str, ...] = ()
    keep: tuple[str, ...] = Field(default=(), exclude_if=lambda paths: not paths)
    """Files, folders or globs to copy as they are, though they look secret or git ignores them."""
    env: tuple[str, ...] = Field(default=(), exclude_if=lambda lines: not lines)
    """Variables for the project's code, each as NAME=VALUE. A recipe may give a table."""
    setup: str | None = Field(default=None, exclude_if=lambda command: not command)
    """A shell command that runs in the sandbox before each run of the project's code."""
    services: tuple[Literal["postgres", "redis"], ...] = Field(
        default=(), exclude_if=lambda names: not names
    )
    """Servers to start afresh in each sandbox."""

    @field_validator("env", mode="before")
    @classmethod
    def _as_lines(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        if others := [name for name, value in given.items() if not isinstance(value, str)]:
            raise ValueError(f"put the value of {others[0]} in quotes.")
        return [f"{name}={value}" for name, value in given.items()]

    @field_validator("env")
    @classmethod
    def _are_variables(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        for line in lines:
            name, sign, _ = line.partition("=")
            if not (sign and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
                raise ValueError(
                    "write each variable as NAME=VALUE. A value is never taken from this machine."
                )
            if _RESERVED.fullmatch(name):
                raise ValueError(f"the sandbox sets {name}. To import a folder, use --import-path.")
            _check_storable(line, f"the value of {name}")
        return lines

    @field_validator("setup")
    @classmethod
    def _is_a_command(cls, command: str | None) -> str | None:
        if command:
            _check_storable(command, "the command")
        return command or None

    @field_validator("requirements", "without", "pins")
    @classmethod
    def _are_requirements(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        for line in lines:
            if (shown := without_passwords(line)) != line and "${" not in line:
                raise ValueError(
                    f"{shown!r} holds a login, which would be stored with the tasks. Put it in "
                    "~/.netrc or git's credential helper, or write ${VARIABLE} in its place."
                )
            try:
                Requirement(line)
            except InvalidRequirement:
                raise ValueError(
                    f"{line!r} is not a requirement. Write it like numpy or 'numpy>=2'."
                ) from None
        return lines

    @field_validator("import_paths", "tests", "keep")
    @classmethod
    def _stay_inside(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        for path in map(PurePosixPath, paths):
            if path.is_absolute() or ".." in path.parts or ":" in str(path):
                raise ValueError(f"'{path}' is not a path from the project's top folder.")
        return tuple(str(PurePosixPath(path)) for path in paths)

    @field_validator("before", mode="before")
    @classmethod
    def _as_text(cls, day: object) -> object:
        """TOML reads a day without quotes as a date."""
        return day.isoformat() if isinstance(day, date) else day

    @field_validator("before")
    @classmethod
    def _is_a_day(cls, day: str | None) -> str | None:
        try:
            datetime.fromisoformat(day or "2000-01-01")
        except ValueError:
            raise ValueError(f"{day!r} is not a day. Write it like 2023-02-22.") from None
        return day

    @field_validator("python")
    @classmethod
    def _is_a_python(cls, version: str | None) -> str | None:
        if version is not None and not re.fullmatch(r"3\.\d+", version):
            raise ValueError(f"{version!r} is not a version of Python. Write it like 3.9.")
        return version

    @field_validator("project_version")
    @classmethod
    def _is_a_version(cls, version: str | None) -> str | None:
        return version and str(Version(version))


def _check_storable(text: str, what: str) -> None:
    """Refuses a real secret: the text is stored with the tasks, and an agent can print it."""
    from fixloop.source.secrets.values import find  # Its scanner is slow to import.

    if re.search(r"[\0\ud800-\udfff]", text):
        raise ValueError(f"{what} holds a null character, or is not UTF-8.")
    if find("tests/setup.sh", text.encode()):  # By the rule for tests, plain passwords pass.
        raise ValueError(
            f"{what} looks like a real secret, which would be stored with the tasks and shown to "
            "the model. Tests have no network, so give a made-up one, such as test-secret."
        )


NO_OVERRIDES = Overrides.model_construct()
