"""Measures the time that each service adds to a job.

python benchmarks/speed/services.py
"""

import statistics
import time

from fixloop.config import Overrides
from fixloop.runtime.environment import build
from fixloop.runtime.launcher import launch_fields
from fixloop.runtime.script import run_script
from fixloop.runtime.services import SERVICES
from fixloop.source.pythons import PYTHON
from fixloop.tasks.task import EnvironmentLock

JOBS = 20


def seconds(names: tuple[str, ...]) -> float:
    fields = launch_fields(Overrides.model_validate({"services": names}))
    built = build(EnvironmentLock(python=PYTHON, requirements=(), name="a", version="1", **fields))
    started = time.monotonic()
    assert run_script(built, {}, "").passed
    return time.monotonic() - started


if __name__ == "__main__":
    for name in SERVICES:
        first = seconds((name,))
        added = [seconds((name,)) - seconds(()) for _ in range(JOBS)]
        median, most = statistics.median(added), max(added)
        print(
            f"{name}: adds {median:.2f} s (median), {most:.2f} s at most; first job {first:.1f} s"
        )
