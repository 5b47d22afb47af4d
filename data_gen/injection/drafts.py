"""Candidates that are costly to write, and so are written only when they are about to be tried."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from fixloop.data_gen.injection.balance import Pick
from fixloop.data_gen.injection.candidates import Candidate, Unusable
from fixloop.data_gen.injection.reverts import Reverts
from fixloop.data_gen.injection.written import write_bug
from fixloop.data_gen.issues.rewrite import AT_ONCE
from fixloop.models.factory import Model
from fixloop.source.tree import Tree
from fixloop.tasks.taskset import RejectedTask


@dataclass(frozen=True)
class Drafts:
    reverts: Mapping[int, Reverts] = field(default_factory=dict)
    """By the project's index."""
    model: Model | None = None
    seed: int = 0

    def of(self, project: int) -> list[Candidate]:
        """A project's commits to undo. A model's drafts are listed with the mutations."""
        return self.reverts[project].drafts() if project in self.reverts else []

    def write(self, picks: Sequence[Pick], trees: Sequence[Tree]) -> list[Pick | RejectedTask]:
        """Writes the drafts among `picks`, and passes the other candidates through."""

        def write(pick: Pick) -> Pick | RejectedTask:
            project, candidate = pick
            try:
                if candidate.bug_class == "reverted_commit":
                    candidate = self.reverts[project].write(candidate)
                elif self.model and candidate.bug_class == "model_written":
                    candidate = write_bug(self.model, candidate, trees[project], self.seed)
            except Unusable as unusable:
                return RejectedTask(
                    id=candidate.id, reason=unusable.args[0], evidence=unusable.args[1]
                )
            return Pick(project, candidate)

        with ThreadPoolExecutor(AT_ONCE) as pool:
            return [*pool.map(write, dict.fromkeys(picks))]
