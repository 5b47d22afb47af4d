"""Runs many small scripts, each in a process of its own, and reports on the channel."""

from __future__ import annotations

import json
import os
import signal
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fixloop.runtime.guest import fixloop_calls as calls
    from fixloop.runtime.guest import fixloop_script as script
    from fixloop.runtime.guest.fixloop_idle import TICK, is_blocked, wait
    from fixloop.runtime.guest.fixloop_servers import Saved, servers
else:
    import fixloop_calls as calls
    import fixloop_script as script
    from fixloop_idle import TICK, is_blocked, wait
    from fixloop_servers import Saved, servers

SECONDS, BLOCKED_SECONDS, WAITING_SECONDS = 2, 1, 30


def _attempt(source: str) -> dict[str, object]:
    workspace = os.getcwd() + "/"
    # Processor time, so that a busy machine makes the same tasks as an idle one.
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    signal.alarm(WAITING_SECONDS)
    try:
        script.execute(source, script.EXAMPLE)
    except Exception as error:
        return script.describe(error, script.EXAMPLE, workspace)
    return {}


def _ending(child: int) -> int:
    """Waits for a child, and kills it once it has been blocked for too long."""
    left: float = BLOCKED_SECONDS

    def on_tick() -> None:
        nonlocal left
        left -= TICK * is_blocked(child)
        if left < 0:
            os.kill(child, signal.SIGKILL)

    wait(child, on_tick)
    return os.waitpid(child, 0)[1]


def main() -> None:
    with open(os.path.join(os.path.dirname(__file__), "request.json")) as file:
        request = json.load(file)
    channel = os.fdopen(int(os.environ.pop("FIXLOOP_CHANNEL")), "w", buffering=1)
    script.enter_workspace()
    for module in request["preload"]:
        with suppress(Exception):  # The scripts that need it will report the error.
            import_module(module)
    saved = [Saved(server) for server in servers()]
    failures = crashes = 0
    for index, source in enumerate(request["scripts"]):
        child = os.fork()
        if child == 0:
            status = 2
            try:
                calls.begin(index < request["learners"])
                outcome = _attempt(source)
                channel.write(json.dumps({"index": index, **outcome}) + "\n")
                status = int(bool(outcome))
            finally:
                os._exit(status)
        ending = _ending(child)
        for data in saved:
            data.restore()
        failures += ending == 1 << 8
        crashes += ending not in (0, 1 << 8)
        if request["most"] and (failures >= request["most"] or crashes >= 2):
            break


if __name__ == "__main__":
    main()
