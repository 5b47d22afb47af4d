"""Starts a job's own database servers, and puts their data back to an earlier state."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

FOLDER = Path("/dev/shm/services")
"""Outside the folders that tests write in. Each server's data is a subfolder."""
_SECONDS = 60
_ESTABLISHED = "01"


class Server:
    """One server. It keeps no state of its own, so any fork of the job can stop or start it."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.data = FOLDER / str(plan["name"])
        self._log, self._pid = self.data.with_suffix(".log"), self.data.with_suffix(".pid")

    @property
    def pid(self) -> int:
        return int(self._pid.read_text())

    def start(self) -> None:
        """Returns once it takes connections. Raises OSError, with its log, if it does not."""
        with self._log.open("ab") as log:
            before = self._count("ready")
            # The shell exits, so the server is no child of a test, and outlives the fork's group.
            script = f'"$@" & echo $! >{self._pid}'
            subprocess.call(
                ["/bin/sh", "-c", script, "sh", *self.plan["command"]],
                stdout=log,
                stderr=log,
                cwd=self.data,
                env={},
                start_new_session=True,
            )
        deadline = time.monotonic() + _SECONDS
        while self._count("ready") == before:
            if not self._is_running() or time.monotonic() > deadline:
                told = self._log.read_text(errors="replace")[-1000:]
                raise OSError(f"{self.plan['name']} did not start: {told}")
            time.sleep(0.005)

    def stop(self) -> None:
        """Both servers answer SIGINT by dropping their clients and saving their data."""
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGINT)
        deadline = time.monotonic() + _SECONDS
        while self._is_running():
            if time.monotonic() > deadline:
                raise OSError(f"{self.plan['name']} did not stop.")
            time.sleep(0.005)

    def connections(self) -> int:
        """How many clients have connected in this job."""
        return self._count("connected")

    def has_clients(self) -> bool:
        lines = [line for table in Path("/proc/net").glob("tcp*") for line in _lines(table)]
        port = f":{self.plan['port']:04X}"
        return any(row[2].endswith(port) and row[3] == _ESTABLISHED for row in lines)

    def _count(self, event: str) -> int:
        return self._log.read_bytes().count(self.plan[event].encode())

    def _is_running(self) -> bool:
        return os.path.exists(f"/proc/{self.pid}")


class Saved:
    """A server's data as it is now. Saving it restarts the server, which drops its clients."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._copy = Path(tempfile.mkdtemp(dir=FOLDER), "data")
        server.stop()
        shutil.copytree(server.data, self._copy)
        server.start()
        self._connections = server.connections()

    def restore(self) -> bool:
        """Puts the data back if any client has connected since. Returns whether one has."""
        server = self._server
        if server.connections() == self._connections:
            return False
        server.stop()
        shutil.rmtree(server.data)
        shutil.copytree(self._copy, server.data)
        server.start()
        self._connections = server.connections()
        return True


def launch_plan() -> dict[str, Any]:
    """The job's servers and setup command. Empty if it has neither."""
    path = Path(__file__).with_name("launch.json")
    return dict(json.loads(path.read_text())) if path.exists() else {}


def servers() -> list[Server]:
    return [Server(plan) for plan in launch_plan().get("servers", [])]


def _lines(table: Path) -> list[list[str]]:
    return [line.split() for line in table.read_text().splitlines()]
