"""Runs many small scripts, each in a process of its own, and reports on the channel."""

from __future__ import annotations

import json
import os
import signal
from contextlib import suppress
from importlib import import_module
from typing import Any

SECONDS, WAITING_SECONDS = 2, 30


def _attempt(script: Any, source: str) -> dict[str, object]:
    workspace = os.getcwd() + "/"
    # Processor time, so that a busy machine makes the same tasks as an idle one.
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    signal.alarm(WAITING_SECONDS)
    try:
        script.execute(source, script.EXAMPLE)
    except Exception as error:
        return dict(script.describe(error, script.EXAMPLE, workspace))
    return {}


def main() -> None:
    script = import_module("fixloop_script")
    with open(os.path.join(os.path.dirname(__file__), "request.json")) as file:
        request = json.load(file)
    channel = os.fdopen(int(os.environ.pop("FIXLOOP_CHANNEL")), "w", buffering=1)
    script.enter_workspace()
    for module in request["preload"]:
        with suppress(Exception):  # The scripts that need it will report the error.
            import_module(module)
    failures = crashes = 0
    for index, source in enumerate(request["scripts"]):
        child = os.fork()
        if child == 0:
            status = 2
            try:
                outcome = _attempt(script, source)
                channel.write(json.dumps({"index": index, **outcome}) + "\n")
                status = int(bool(outcome))
            finally:
                os._exit(status)
        ending = os.waitpid(child, 0)[1]
        failures += ending == 1 << 8
        crashes += ending not in (0, 1 << 8)
        if request["most"] and (failures >= request["most"] or crashes >= 2):
            break


if __name__ == "__main__":
    main()
