"""Finds flaky tests by repeating the quick ones that use randomness or the clock."""

from __future__ import annotations

import inspect
import mmap
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_disk import Disk
    from fixloop.runtime.guest.fixloop_forks import Forking, in_fork
    from fixloop.runtime.guest.fixloop_pytest import read_request, run
    from fixloop.runtime.guest.fixloop_servers import servers
else:
    from fixloop_disk import Disk
    from fixloop_forks import Forking, in_fork
    from fixloop_pytest import read_request, run
    from fixloop_servers import servers

import pytest

ROUNDS, QUICK = 12, 0.1


class Repeat(Forking):
    def serve(self) -> None:
        if any(server.has_clients() for server in servers()):
            return  # A connection made on import is dead in a fork, and would fail a sound test.
        disk, signs = Disk(), {*self.request["signs"]}
        seen = mmap.mmap(-1, len(self.number))
        """For each test, a bit for a failure and a bit for a pass."""

        def attempt(items: Sequence[tuple[int, pytest.Item]], limit: float) -> None:
            for number, passed in self.each(items, [limit] * len(self.number)):
                seen[number] |= 1 << passed

        quick = []
        for number, item in self.items:
            code = getattr(inspect.unwrap(getattr(item, "obj", len)), "__code__", None)
            if code and signs & {*code.co_names}:
                if in_fork(partial(attempt, [(number, item)], QUICK), 10 * QUICK + 2):
                    quick.append((number, item))
                disk.clean()
        for seed in range(2, 2 + ROUNDS * bool(quick)):
            self.request["seed"] = seed
            in_fork(partial(attempt, quick, 0), self.request["seconds"])
            disk.clean()
        self.send(event="flaky", tests=[number for number, _ in quick if seen[number] == 3])


if __name__ == "__main__":
    sys.exit(run(Repeat(read_request())))
