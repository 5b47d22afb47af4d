"""The flags that override the detected environment of a project."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

_FLAGS: dict[str, tuple[Any, str, str]] = {
    "requirements": (list[str], "--with", "A further package, or another version of one."),
    "without": (list[str], "--without", "A package to leave out."),
    "extras": (list[str], "--extra", "An extra or dependency group that the tests need."),
    "pins": (Path, "--pins", "A requirements file to use in place of every guess."),
    "before": (str, "--before", "Use the packages of this day, such as 2023-02-22."),
    "python": (str, "--python", "The version of Python, such as 3.9."),
    "project_version": (str, "--project-version", "The version that the project reports."),
    "import_paths": (list[str], "--import-path", "A folder that the project is imported from."),
    "tests": (list[str], "--tests", "A file or folder of tests. Default: all that pytest finds."),
    "pytest_args": (list[str], "--pytest-arg", "An argument for pytest, as in --pytest-arg=-s."),
    "keep": (list[str], "--keep", "A file or folder to copy, though it was taken for a secret."),
    "env": (list[str], "--env", "A variable for the tests, as NAME=VALUE. It is stored."),
    "setup": (str, "--setup", "A shell command to run in the sandbox before each test run."),
    "services": (list[str], "--service", "A fresh server in each sandbox: postgres or redis."),
}


def with_overrides(command: Callable[..., None]) -> Callable[..., None]:
    """Adds these flags to a command, and passes their values as its `overrides` parameter."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        from fixloop.config import Overrides, from_flags

        flags = {name: arguments.pop(name) or None for name in _FLAGS}
        if flags["pins"]:
            flags["pins"] = _read_pins(flags["pins"])
        command(**arguments, overrides=from_flags(Overrides, **flags))

    # Annotations stay unevaluated: `Overrides` is imported only once a command runs.
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "overrides"]
    own += [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(flag, help=text)],
        )
        for name, (kind, flag, text) in _FLAGS.items()
    ]
    vars(run)["__signature__"] = inspect.Signature(own)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return run


def _read_pins(path: Path) -> list[str]:
    from fixloop.data_gen.project.requirements import read_pins

    return read_pins(path)
