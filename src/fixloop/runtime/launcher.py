"""Runs a job with its project's variables, servers and setup command."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from fixloop.config.environment import Overrides
from fixloop.errors import MachineFault
from fixloop.runtime import services
from fixloop.sandbox import SANDBOX, SUPPORT, Job, Result
from fixloop.sandbox.sharing import run_shared
from fixloop.source.tree import File
from fixloop.tasks.task import EnvironmentLock

SETUP_FAILED = "The setup command failed. It"
"""How the line begins that follows the output of a failed setup command."""
SETUP_SECONDS = 300
_LEAST_SECONDS = 5

WITHOUT_PROJECT_CODE = ("fixloop_compile", "fixloop_bytecode")
_DESPITE_FAILED_SETUP = ("fixloop_shell",)
"""An agent that broke the setup needs its shell to mend it."""
_took: dict[EnvironmentLock, float] = {}
"""The seconds that each project's servers and setup last took."""


def launch_fields(given: Overrides) -> dict[str, Any]:
    """The lock's fields for the user's variables, setup command and services."""
    if given.services:
        services.check_sandbox()
    return {
        "env": tuple(sorted(dict(line.split("=", 1) for line in given.env).items())),
        "setup": given.setup,
        "services": tuple(
            (name, services.find(name).version) for name in sorted({*given.services})
        ),
    }


def setup_failure(output: str) -> str | None:
    """The line of a job's output that says how its setup command failed, if it did."""
    return next((line for line in output.splitlines() if line.startswith(SETUP_FAILED)), None)


def variables(lock: EnvironmentLock) -> dict[str, str]:
    """The services' variables, and the user's over them."""
    own = [pair for name, _ in lock.services for pair in services.SERVICES[name].variables.items()]
    return dict([*own, *lock.env])


def launch(lock: EnvironmentLock, program: str, job: Job) -> Result:
    """Runs a guest program's job. The time that servers and setup take is added to its limit.

    A server that does not start raises MachineFault. A failed setup is the job's own failure.
    """
    if program in WITHOUT_PROJECT_CODE:
        return run_shared(SANDBOX, job)
    job = replace(job, variables={**job.variables, **variables(lock)})
    if not (lock.setup or lock.services):
        return run_shared(SANDBOX, job)
    job = _with_launcher(lock, program, job)
    allowed = _LEAST_SECONDS + _took.get(lock, 0)
    result, took = _attempt(job, allowed)
    if result.exceeded == "time" and (took is None or took > allowed):
        result, took = _attempt(job, SETUP_SECONDS if took is None else 2 * took)
    if took is None:
        return replace(result, output=f"{result.output}\n{SETUP_FAILED} did not finish.")
    _took[lock] = min(took, SETUP_SECONDS)
    return result


def _with_launcher(lock: EnvironmentLock, program: str, job: Job) -> Job:
    if lock.services:
        services.check_sandbox()
    mounts, servers, folders = dict[str, Path](), [], []
    for name, version in lock.services:
        found = services.find(name, version)
        service, data = found.service, f"/services/{name}"
        mounts |= found.mounts() | ({data: services.prepared(found)} if service.prepare else {})
        folders.append(str(found.folder))
        servers.append(
            {
                "name": name,
                "command": [f"{found.folder}/{service.program}", *service.arguments.split()],
                "prepared": service.prepare and f"{data}/data.tar",
                "port": service.port,
                "ready": service.ready,
                "connected": service.connected,
            }
        )
    plan = {
        "servers": servers,
        "setup": lock.setup,
        "failed": SETUP_FAILED,
        "go_on_after": SETUP_SECONDS if program in _DESPITE_FAILED_SETUP else None,
    }
    # Clients such as psql come before the system's, which on Debian need files in /etc.
    path = job.variables["PATH"].replace(":/usr/bin", ":".join(["", *folders, "/usr/bin"]), 1)
    return replace(
        job,
        command=[job.command[0], "-EB", f"{SUPPORT}/fixloop_launch.py", *job.command[1:]],
        support={**job.support, "launch.json": File(json.dumps(plan).encode())},
        mounts={**job.mounts, **mounts},
        variables={**job.variables, "PATH": path},
    )


def _attempt(job: Job, extra: float) -> tuple[Result, float | None]:
    """The program's own result, and the seconds before it began: None if it never did."""
    limits = replace(job.limits, seconds=job.limits.seconds + extra)
    result = run_shared(SANDBOX, replace(job, limits=limits))
    started, _, rest = result.channel.partition(b"\n")
    if not started:
        cause = result.output.strip() or f"Stopped at the {result.exceeded} limit."
        raise MachineFault(f"The job's services did not start. {cause}")
    seconds, _, channel = rest.partition(b"\n")
    try:
        return replace(result, channel=channel), float(seconds)
    except ValueError:
        return replace(result, channel=b"", exit_code=result.exit_code or 1), None
