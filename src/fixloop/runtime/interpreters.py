"""Finds a Python of a given version. One that is installed comes before a download."""

import subprocess
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from fixloop.console.escaping import without_passwords
from fixloop.console.progress import say
from fixloop.errors import MachineFault
from fixloop.source.pythons import OLDEST, installed, minor
from fixloop.storage.cache import section


@cache
def interpreter(version: str) -> Path:
    if minor(version) < OLDEST:
        raise MachineFault(f"Python {version} is too old: tasks run on 3.{OLDEST} or later.")
    if version not in installed():
        say(f"Python {version} is not installed. Downloading it with uv.")
        folder = section("interpreters") / f"python3{minor(version)}"
        install = ["python", "install", "--no-bin", "--install-dir", str(folder), version]
        done = subprocess.run(
            [find_uv_bin(), "--color", "never", *install],
            capture_output=True,
            text=True,
            cwd="/",
            check=False,
        )
        if version not in installed():
            cause = without_passwords(done.stderr).strip().partition("\n")[0]
            raise MachineFault(
                f"Python {version} is needed, and uv could not download it ({cause}). Install it "
                f"and put python{version} on PATH. Installed: {', '.join(installed())}."
            )
    return installed()[version]
