"""Runs the project's setup command, and reports the source files that it does not read."""

from __future__ import annotations

import ctypes
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_launch import set_up
else:
    from fixloop_launch import set_up

_SET_CHILD_SUBREAPER = 36


def _left_a_process() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def main() -> None:
    request = json.loads(Path(__file__).with_name("request.json").read_text())
    sources = [*map(Path, request["sources"])]
    for path in sources:
        os.utime(path, ns=(0, path.stat().st_mtime_ns))
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if set_up(request["setup"], None) or _left_a_process():  # That may yet read any file.
        return
    unread = [path for path in sources if not path.stat().st_atime_ns]
    # A file system that records no access would make every file seem unread.
    paths = [str(path) for path in unread if path.read_bytes() and path.stat().st_atime_ns]
    with open(int(os.environ["FIXLOOP_CHANNEL"]), "w") as channel:
        json.dump({"event": "unread", "paths": paths}, channel)


if __name__ == "__main__":
    main()
