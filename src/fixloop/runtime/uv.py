"""Runs uv with a project's indexes and the user's.

A package comes only from the first index that has its name, and the default index is the last.
So a private package is never replaced by a public one of the same name. Logins reach uv only
through its variables.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from fixloop.console.escaping import URL_LOGIN, without_passwords
from fixloop.errors import BadInput, MachineFault
from fixloop.source.indexes import default_index, pip_settings, uv_default_index
from fixloop.source.pypi import has_own_files
from fixloop.storage.scratch import scratch
from fixloop.tasks.task import Index

_UNREACHABLE = ("error sending request", "Request failed after", "No space left")
_REFUSED = re.compile(r"401 Unauthorized|403 Forbidden|could not read (Username|Password)")


@dataclass(frozen=True)
class Uv:
    failure: str
    """The first line of the error, if uv fails."""
    indexes: tuple[Index, ...] = ()

    def finding(self, names: Iterable[str]) -> "Uv":
        """Adds each of pip's extra indexes that has files of its own for one of these packages.

        One that only copies some public releases is left out, since it would hide the others.
        """
        added = [index for index, _ in _pip_extras(names) if index not in self.indexes]
        return replace(self, indexes=(*self.indexes, *added))

    def routing(self, names: Iterable[str]) -> "Uv":
        """Like `finding`, for when every package is named: an index serves only its own."""
        added = [i.model_copy(update={"packages": own}) for i, own in _pip_extras(names)]
        return replace(self, indexes=(*self.indexes, *added))

    def run(
        self,
        arguments: Sequence[str],
        requirements: Sequence[str] = (),
        files: Mapping[str, Sequence[str]] | None = None,
    ) -> str:
        """Runs a command, and returns its output. `files` has the lines of each flag's file."""
        routes = {name: index.name for index in reversed(self.indexes) for name in index.packages}
        routed = [line for line in requirements if _routed_name(line) in routes]
        command = [find_uv_bin(), "--no-python-downloads", "--color", "never", *arguments]
        for source in ("-", "pyproject.toml") if requirements else ():
            command += ["--requirements", source] if "install" in arguments else [source]
        with scratch() as folder:
            used = {name: routes[name] for name in map(_routed_name, routed)}
            (folder / "pyproject.toml").write_text(self._project(routed, used))
            for flag, lines in (files or {}).items():
                if lines:
                    (folder / f"{flag[2:]}.txt").write_text("\n".join(lines))
                    command += [flag, f"{flag[2:]}.txt"]
            done = subprocess.run(
                [*command, *["--no-index"] * _is_offline()],
                input="\n".join(line for line in requirements if line not in routed),
                capture_output=True,
                text=True,
                cwd=folder,
                env=self._variables(),
                check=False,
            )
        if done.returncode:
            raise self._error(done.stderr)
        return done.stdout

    def _project(self, routed: Sequence[str], routes: Mapping[str, str]) -> str:
        """A pyproject.toml, which is the only way to tie a package to an index."""
        lines = ["[project]", 'name = "fixloop-environment"', 'version = "0"']
        lines += [f"dependencies = {_toml(routed)}", "[tool.uv.sources]"]
        lines += [f"{_toml(name)} = {{ index = {_toml(at)} }}" for name, at in routes.items()]
        for index in self.indexes:
            if index.packages or index.role == "flat":
                url = URL_LOGIN.sub("", index.url)
                lines += ["[[tool.uv.index]]", f"name = {_toml(index.name)}", f"url = {_toml(url)}"]
                lines += ['format = "flat"'] if index.role == "flat" else []
                lines += ["explicit = true"] if index.packages else []
        return "\n".join(lines)

    def _variables(self) -> dict[str, str]:
        pip, given = pip_settings(), os.environ
        first = [f"{i.name}={i.url}" for i in self.indexes if i.role == "first" and not i.packages]
        default = [f"{i.name}={i.url}" for i in self.indexes if i.role == "default"]
        if given.get("UV_DEFAULT_INDEX") or given.get("UV_INDEX_URL"):
            default = []
        if not uv_default_index():
            default.append(pip.get("index-url", ""))
        added = {
            "UV_DEFAULT_INDEX": next(iter(default), ""),
            "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
            "UV_FIND_LINKS": ",".join(pip.get("find-links", "").split()) * _is_offline(),
            "SSL_CERT_FILE": pip.get("cert", ""),
        }
        for index in self.indexes:
            added |= _login(index)
        joined = {"UV_INDEX": " ".join([*given.get("UV_INDEX", "").split(), *first])}
        return (
            {name: value for name, value in added.items() if value}
            | dict(given)
            | (joined if first else {})
        )

    def _error(self, complaint: str) -> Exception:
        fault = MachineFault if any(sign in complaint for sign in _UNREACHABLE) else BadInput
        lines = without_passwords(complaint).strip().splitlines()[-20:]
        if _REFUSED.search(complaint):
            lines.append(
                "A login in a project's URLs is not used, since locks are shared. Put it in "
                "~/.netrc or git's credential helper, or write ${VARIABLE} in a requirement."
            )
        return fault("\n".join([f"{self.failure}:", *lines]))


def _pip_extras(names: Iterable[str]) -> list[tuple[Index, tuple[str, ...]]]:
    """pip's extra indexes and folders, each with those of the packages that it has own files of."""
    if _is_offline():
        return []
    pip, default, names = pip_settings(), default_index(), sorted(names)
    places = [(url, False) for url in pip.get("extra-index-url", "").split()]
    places += [(url, True) for url in pip.get("find-links", "").split()]
    found = []
    with ThreadPoolExecutor(8) as pool:
        for number, (place, flat) in enumerate(places):
            url = place if "://" in place else os.path.abspath(os.path.expanduser(place))
            asked = {name: pool.submit(has_own_files, url, name, default, flat) for name in names}
            if own := tuple(name for name, answer in asked.items() if answer.result()):
                index = Index(name=f"pip-{number}", url=url, role="flat" if flat else "first")
                found.append((index, own))
    return found


def _is_offline() -> bool:
    return pip_settings().get("no-index", "").lower() in ("1", "true", "yes", "on")


def _login(index: Index) -> dict[str, str]:
    """uv's variables for an index's login: from its URL, or from Poetry's variables."""
    name, url = re.sub(r"\W", "_", index.name).upper(), urlsplit(index.url)
    return {
        f"UV_INDEX_{name}_{part}": os.environ.get(f"POETRY_HTTP_BASIC_{name}_{part}")
        or unquote(value or "")
        for part, value in [("USERNAME", url.username), ("PASSWORD", url.password)]
    }


def _routed_name(line: str) -> str:
    requirement = Requirement(line)
    return "" if requirement.url else canonicalize_name(requirement.name)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
