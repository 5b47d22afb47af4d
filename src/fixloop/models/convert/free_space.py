"""Checks for free disk space before a conversion writes."""

import shutil
from pathlib import Path

from fixloop.errors import MachineFault


def require_free_space(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise MachineFault(
            f"{folder} needs {needed / 2**30:.1f} GiB more, and its disk has {free / 2**30:.1f}. "
            "Free some, or choose another folder."
        )
