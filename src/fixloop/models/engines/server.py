"""A server process of fixloop's own: starts it, sends it requests, and reports its faults."""

import secrets
import socket
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2

from fixloop.console.escaping import harmless, one_line
from fixloop.errors import MachineFault, OutOfReach
from fixloop.models.tied import tied

LOOPBACK = "127.0.0.1"
_LINES = 25
_START_SECONDS = 3600
"""Loading and compiling a large model can take many minutes."""


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Launch:
    """How to start a server."""

    command: Sequence[object]
    address: int | Path
    """A port on loopback, or a Unix socket."""
    key_variable: str
    """Where the server reads its key. Other users could read it from a command line."""
    variables: Mapping[str, str] = field(default_factory=dict)


class Server:
    """A thread-safe client of a running server."""

    def __init__(self, name: str, client: httpx2.Client, log: deque[str]) -> None:
        self.name, self._client, self._log = name, client, log

    def ask(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """POSTs `body`, or GETs if there is none. Any failure is the machine's, and not scored."""
        try:
            reply = self._client.request("GET" if body is None else "POST", path, json=body)
            if reply.is_success:
                return reply.json()
        except (httpx2.RequestError, ValueError) as error:
            raise MachineFault(f"{self.name} gave no answer: {error}{self.last_words()}") from None
        said = one_line(reply.text[:300])
        raise MachineFault(f"{self.name} answered with {reply.status_code}: {said}")

    def is_ready(self) -> bool:
        with suppress(httpx2.RequestError):
            return self._client.get("/health", timeout=5).is_success
        return False

    def last_words(self) -> str:
        lines = (f"\n  {harmless(line.rstrip()[:300])}" for line in self._log.copy())
        return f"\nIts last output:{''.join(lines)}"


@contextmanager
def serving(launch: Launch) -> Iterator[Server]:
    """Starts a server with a random key, and yields it once its model is loaded."""
    key, address = secrets.token_hex(32), launch.address
    on_socket = isinstance(address, Path)
    client = httpx2.Client(
        base_url="http://localhost" if on_socket else f"http://{LOOPBACK}:{address}",
        headers={"Authorization": f"Bearer {key}"},
        transport=httpx2.HTTPTransport(
            uds=str(address) if on_socket else None,
            # A server may close an idle connection just as it is reused.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        ),
        timeout=None,  # A turn may wait long in the queue. A server that dies hangs up.
        trust_env=False,
    )
    log = deque[str](maxlen=_LINES)
    server = Server(Path(str(launch.command[0])).name, client, log)
    with tied(launch.command, log, {**launch.variables, launch.key_variable: key}) as process:
        deadline = time.monotonic() + _START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            if server.is_ready():
                yield server
                return
            time.sleep(0.1)
    raise OutOfReach(
        f"{server.name} did not start. If it ran out of memory, lower --context-tokens or "
        f"--batch.{server.last_words()}"
    )
