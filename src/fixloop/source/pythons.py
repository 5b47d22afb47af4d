"""Lists the Python interpreters that this machine has."""

import os
import re
import sys
from pathlib import Path

from fixloop.storage.cache import cache_folder

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
OLDEST = 7
"""The oldest minor version supported: the programs in the sandbox need Python 3.7."""

# Version managers keep interpreters off PATH, or behind shims that refuse to run.
_MANAGERS = (
    ("PYENV_ROOT", ".pyenv", "versions/*"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "cpython-*"),
    ("ASDF_DATA_DIR", ".asdf", "installs/python/*"),
    ("MISE_DATA_DIR", ".local/share/mise", "installs/python/*"),
)


def minor(version: str) -> int:
    return int(version.partition(".")[2])


def installed() -> dict[str, Path]:
    """The installed interpreters by version, as in "3.11".

    The one that runs fixloop comes first.
    """
    found = {PYTHON: Path(sys.base_prefix, "bin", f"python{PYTHON}").resolve()}
    folders = [Path(folder) for folder in [*os.get_exec_path(), "/usr/bin"]]
    for variable, default, pattern in _MANAGERS:
        root = Path(os.environ.get(variable) or os.path.expanduser(f"~/{default}"))
        folders += sorted(root.glob(f"{pattern}/bin"), reverse=True)
    folders += sorted(cache_folder().glob("interpreters/*/cpython-*/bin"))
    for folder in filter(os.path.isdir, folders):
        for program in sorted(folder.glob("python3.*")):
            name = re.fullmatch(r"python(3\.\d+)", program.name)
            if name and minor(name[1]) >= OLDEST and name[1] not in found:
                real = program.resolve()
                if os.path.isfile(real.parent.parent / "lib" / program.name / "os.py"):
                    found[name[1]] = real
    return found
