"""Finds this machine's PostgreSQL and Redis, and prepares them to start inside a sandbox."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fixloop.errors import MachineFault
from fixloop.sandbox import SANDBOX, Bubblewrap, Job
from fixloop.storage.cache import locked, section, unwritable
from fixloop.storage.store import digest


@dataclass(frozen=True)
class Service:
    """How to install, start and reach one kind of server."""

    name: str
    program: str
    package: str
    """Its name in both Debian and conda-forge."""
    port: int
    arguments: str
    """The server's arguments. It starts in its data folder."""
    ready: str
    connected: str
    """What it logs when a client connects. `ready` is what it logs once it has started."""
    variables: Mapping[str, str]
    prepare: str = ""
    """A shell script that fills the current folder with its first data."""


_POSTGRES = Service(
    name="postgres",
    program="postgres",
    package="postgresql",
    port=5432,
    # The data is thrown away, so nothing is made durable. JIT and autovacuum only add noise.
    arguments="-D . -c unix_socket_directories= -c fsync=off -c full_page_writes=off -c jit=off "
    "-c autovacuum=off -c shared_buffers=32MB -c max_wal_size=64MB -c log_connections=on",
    ready="ready to accept connections",
    connected="connection received",
    variables={
        "DATABASE_URL": "postgresql://postgres:postgres@localhost:5432/test",
        "PGHOST": "localhost",
        "PGUSER": "postgres",
        "PGDATABASE": "test",
    },
    prepare="initdb -D . -U postgres -A trust -E UTF8 --locale=C.UTF-8 --no-sync --wal-segsize=1 "
    "&& echo 'CREATE DATABASE test' | postgres --single -F -D . -c exit_on_error=on postgres",
)
_REDIS = Service(
    name="redis",
    program="redis-server",
    package="redis-server",
    port=6379,
    # With any save point, however far off, it saves when it is stopped.
    arguments="--bind 127.0.0.1 --loglevel verbose --save 1000000 1",
    ready="Ready to accept connections",
    connected="Accepted ",
    variables={"REDIS_URL": "redis://localhost:6379/0"},
)
SERVICES = {service.name: service for service in (_POSTGRES, _REDIS)}

# Where Debian and the PostgreSQL project's RPMs keep each version, off PATH.
_VERSIONED = ("lib/postgresql/*/bin", "pgsql-*/bin")


@dataclass(frozen=True)
class Installed:
    """A service's programs on this machine."""

    service: Service
    folder: Path
    release: str

    @property
    def version(self) -> str:
        return self.release.partition(".")[0]

    def mounts(self) -> dict[str, Path]:
        """The folders to show a job, each at its own path, which is compiled into the programs."""
        if self.folder.is_relative_to("/usr/lib") or self.folder.parent == Path("/usr"):
            return {}
        # Not the whole prefix: conda's also holds other environments and a package cache.
        parts, share = [self.folder, self.folder.with_name("lib")], self.folder.with_name("share")
        # Only PostgreSQL's own part of a shared prefix: ~/.local/share holds the user's logins.
        if self.service is _POSTGRES:
            is_own = share.with_name("conda-meta").exists() or (share / "postgres.bki").exists()
            parts += [share] if is_own else sorted(share.glob("postgresql*"))
        return {str(part): part for part in parts if part.is_dir()}


def find(name: str, version: str | None = None) -> Installed:
    """The service's programs, of that major version. Raises MachineFault if there are none."""
    service = SERVICES[name]
    others = []
    for found in _installed(service):
        if version in (None, found.version):
            return found
        others.append(found.version)
    conda = f"{service.package}={version}" if version else service.package
    apt = "" if version else f"`sudo apt-get install {service.package}`, or "
    lack = f"{name} {version or 'server'} is not installed"
    raise MachineFault(
        f"{lack}{f' (only {others[0]} is)' if others else ''}. Install it with {apt}"
        f"`micromamba create -y -p ~/{name} -c conda-forge {conda}`, with ~/{name}/bin on PATH."
    )


def check_sandbox() -> None:
    """Refuses a sandbox that has no network of its own, where the port would be the host's."""
    if SANDBOX.kind != Bubblewrap.kind:
        raise MachineFault(
            f"A service needs the bubblewrap sandbox, and this is `{SANDBOX.kind}`: only "
            "bubblewrap gives a job a network of its own. `fixloop doctor` says how to get it."
        )


def prepared(found: Installed) -> Path:
    """A cached folder with `data.tar`, the service's first data. It is made in the sandbox."""
    service = found.service
    folder = section("services") / digest(str(found.folder), found.release, service.prepare)
    try:
        with locked(folder):
            if not (folder / "data.tar").exists():
                folder.mkdir(exist_ok=True)
                (folder / "partial").write_bytes(_first_data(found))
                (folder / "partial").chmod(0o644)  # As root, a job runs as `nobody`.
                folder.chmod(0o755)
                (folder / "partial").replace(folder / "data.tar")
    except OSError as error:
        raise unwritable(error) from error
    return folder


def _first_data(found: Installed) -> bytes:
    script = f"mkdir data; cd data; {found.service.prepare} && tar -cf /dev/fd/$FIXLOOP_CHANNEL ."
    variables = {"PATH": f"{found.folder}:/usr/bin:/bin"}
    result = SANDBOX.run(Job(["/bin/sh", "-c", script], mounts=found.mounts(), variables=variables))
    if result.exit_code or result.exceeded:
        raise MachineFault(f"{found.service.name} could not make its data: {result.output[-1000:]}")
    return result.channel


def _installed(service: Service) -> Iterator[Installed]:
    """Those on PATH, and then the others from the newest down."""
    versioned = [folder for pattern in _VERSIONED for folder in Path("/usr").glob(pattern)]
    versioned.sort(key=lambda folder: [*map(int, re.findall(r"\d+", str(folder)))], reverse=True)
    for folder in [*map(Path, os.get_exec_path()), *versioned]:
        if os.access(folder / service.program, os.X_OK):
            # The name is kept: Debian's redis-server links to a program that acts on its name.
            real = (folder / service.program).resolve().parent
            if release := _release(real / service.program):
                yield Installed(service, real, release)


@cache
def _release(program: Path) -> str | None:
    try:
        told = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return found[0] if (found := re.search(r"\d+(\.\d+)*", told.stdout)) else None
