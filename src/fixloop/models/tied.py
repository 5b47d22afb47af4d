"""Runs a program that ends with fixloop, even if fixloop is killed."""

import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

# `read` returns when fixloop dies, and `kill 0` reaches the program's children too. A parent-death
# signal would miss those, and would fire as soon as the thread that started the program ended.
_TIED = """exec 3<&0
(read _ <&3; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-"""


@contextmanager
def tied(
    command: Sequence[object], output: deque[str], variables: Mapping[str, str] | None = None
) -> Iterator["subprocess.Popen[str]"]:
    """Starts a program, and adds its lines to `output`. On exit, it and its children have ended."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _TIED, "sh", *map(str, command)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env={**os.environ, **(variables or {})},
        start_new_session=True,
    ) as process:
        reader = threading.Thread(target=output.extend, args=[process.stdout], daemon=True)
        reader.start()
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            reader.join()  # The pipe closes with the last child, which may hold the GPU till then.
