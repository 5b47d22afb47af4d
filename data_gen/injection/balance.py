"""Picks the next mutation to try, to balance bug classes, projects, functions and symptoms.

Each choice depends only on the results so far. So the set is the same however many candidates were
tried ahead of time, on however many cores, and a resumed run can replay its choices.
"""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fixloop.data_gen.injection.candidates import TWO_BUGS, Candidate
from fixloop.tasks.taskset import Entry

RARE = 0.05
"""Mutations that target a symptom are preferred while it has less than this share of the tasks."""
PATIENCE = 30
"""After this many failed candidates in a bug class, a project yields one turn to the others."""
_LARGER = ("missing_body", "multi_file", "reverted_commit", "model_written")
"""The classes whose fix is seldom one line. Each gets two turns for another class's one."""


class Pick(NamedTuple):
    project: int
    candidate: Candidate


class Balance:
    """Chooses candidates one at a time, given the results so far."""

    def __init__(self, found: Sequence[Sequence[Candidate]], two_bug_share: float) -> None:
        self._share = two_bug_share
        self._queues: dict[tuple[str, int], dict[str, Candidate]] = {}
        seen: set[str] = set()
        for project, candidates in enumerate(found):
            for candidate in candidates:
                if candidate.id not in seen:
                    seen.add(candidate.id)
                    queue = self._queues.setdefault((candidate.bug_class, project), {})
                    queue[candidate.id] = candidate
        self._kept = Counter[object]()
        """Counts of kept tasks: by class, by project, by both, by function and by symptom."""
        self._missed = Counter[object]()
        self._signatures: dict[object, str] = {}
        self.total = 0

    def next(self) -> Pick | None:
        turn = next(self._turns(), None)
        return self._best(turn, 1, Counter())[0] if turn else None

    def due(self, tasks: int) -> Counter[tuple[str, int]]:
        """How many of the next `tasks` tasks each bug class of each project will probably give."""
        return Counter(islice(self._turns(), tasks))

    def likely(self, tasks: int, tried: Container[str]) -> Iterator[Pick]:
        """Untried candidates that the next `tasks` tasks will probably come from."""
        taken = Counter[object]()  # Otherwise every class would bet on the same few functions.
        for turn, count in self.due(tasks).items():
            tries = min((self._missed[turn] + self._kept[turn] + 2) / (self._kept[turn] + 2), 12)
            picks = self._best(turn, math.ceil(count * tries), taken)
            taken.update((at, name) for at, each in picks[:count] for name in each.functions)
            yield from (pick for pick in picks if pick.candidate.id not in tried)

    def repeated_by(self, entry: Entry) -> str | None:
        """The task of this class, in this function, that breaks the same tests in the same way."""
        return self._signatures.get(_signature(entry))

    def record(self, pick: Pick, entry: Entry | None) -> None:
        project, candidate = pick
        del self._queues[candidate.bug_class, project][candidate.id]
        functions = [(project, function) for function in candidate.functions]
        if entry is None:
            self._missed.update([*functions, (candidate.bug_class, project)])
            return
        self.total += 1
        self._signatures[_signature(entry)] = entry.id
        self._kept.update([entry.bug_class, project, (entry.bug_class, project), entry.symptom])
        self._kept.update(functions)

    def _turns(self) -> Iterator[tuple[str, int]]:
        """Yields the (class, project) queues in the order they would be served if none failed."""
        kept, total = Counter[object](), self.total
        live = [turn for turn, queue in self._queues.items() if queue]
        live = [turn for turn in live if self._share < 1 or turn[0] == TWO_BUGS]

        def need(turn: tuple[str, int]) -> tuple[object, ...]:
            pair_is_due = self._kept[TWO_BUGS] + kept[TWO_BUGS] < round(self._share * (total + 1))
            of_class, own, of_project = (self._kept[k] + kept[k] for k in (turn[0], turn, turn[1]))
            own += self._missed[turn] // PATIENCE
            rounds = of_class / (2 if turn[0] in _LARGER else 1)
            return (turn[0] == TWO_BUGS) != pair_is_due, rounds, own, of_project, turn

        while live:
            yield (turn := min(live, key=need))
            kept.update([turn[0], turn, turn[1]])
            total += 1

    def _best(self, turn: tuple[str, int], count: int, taken: Counter[object]) -> list[Pick]:
        """Picks the best `count` candidates of a queue.

        Functions with no task yet come first, unless the tests keep missing their bugs.
        `taken` counts the tasks that each function is expected to get first.
        """
        before = Counter[object]()

        def cost(candidate: Candidate) -> int:
            keys = [(turn[1], function) for function in candidate.functions]
            aims = [mutation.aim for mutation in candidate.mutations if mutation.aim]
            is_aimed = any(self._kept[aim] <= RARE * self.total for aim in aims)
            used = sum(2 * (self._kept[key] + taken[key]) + self._missed[key] for key in keys)
            return used + candidate.handicap - is_aimed

        ranked = []
        for candidate in sorted(self._queues[turn].values(), key=cost):
            # The function's earlier candidates will have been tried by then, which raises its cost.
            place = candidate.functions or candidate.id
            ranked.append((cost(candidate) + 2 * before[place], candidate))
            before[place] += 1
            if len(before) == count:
                break
        ranked.sort(key=lambda pair: pair[0])
        return [Pick(turn[1], candidate) for _, candidate in ranked[:count]]


def _signature(entry: Entry) -> object:
    return entry.project, entry.bug_class, entry.functions, entry.symptom, hash(entry.fail_to_pass)
