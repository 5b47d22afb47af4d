"""The guided teacher: a scripted policy that knows the reference fix.

It uses the fix only to choose among the actions that its context justifies. It reads the episode's
state from the messages alone, so it can take over from another policy at any turn.
"""

import random
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace

from fixloop.agent.policy import Action
from fixloop.agent.tools.create_reproducer import CREATE_REPRODUCER
from fixloop.agent.tools.give_up import GIVE_UP
from fixloop.agent.tools.report_defect import REPORT_DEFECT
from fixloop.agent.tools.state import CORRECTIONS
from fixloop.agent.tools.submit import SUBMIT
from fixloop.agent.tools.verify_fix import SPENT, VERIFY_FIX
from fixloop.agent.tools.view_file import VIEW_FILE
from fixloop.agent.trajectory import Message
from fixloop.config.generate import InjectedError
from fixloop.data_gen.case import Case
from fixloop.data_gen.context import is_given
from fixloop.data_gen.teachers.guided import mistakes, wrong_fixes
from fixloop.data_gen.teachers.guided.moves import CannotTeach, Moves
from fixloop.data_gen.teachers.guided.thoughts import join, reaction, suggestion
from fixloop.data_gen.teachers.notes import Notes
from fixloop.runtime.testrun import file_of
from fixloop.runtime.workspace import Workspace
from fixloop.source.patch import changed_paths

_REPRODUCE_FIRST = 0.9
"""The share of episodes that reproduce the bug before searching, where they can.

A crash then gives a traceback to follow, and a model that gets lost has its reproducer already.
"""
_VERIFY = VERIFY_FIX.action("Check it.")


@dataclass(frozen=True)
class EpisodePlan:
    """The errors to inject into one episode. Any that the task does not allow is left out."""

    seed: str = ""
    errors: frozenset[InjectedError] = frozenset()
    twice: bool = False
    """Whether a wrong fix is followed by another."""


class Teacher:
    def __init__(self, case: Case, plan: EpisodePlan, view_lines: int) -> None:
        self._case, self._plan = case, plan
        self._task, self._fixed, self._planted = case.task, case.fixed, case.planted
        self._chance = random.Random(f"{plan.seed}:{case.task.id}")
        self._notes = Notes(case.task)
        self._due = set(plan.errors)
        self._moves = Moves(self._notes, case.task.tree, view_lines, self._due, self._chance)
        self._garbled_turn = self._chance.randrange(5) if "malformed_call" in self._due else None
        self._doubt = ""
        self._actions = self._garbled(self._turns())

    def act(self, messages: Sequence[Message]) -> Action | None:
        self._notes.follow(messages)
        if (move := next(self._actions, None)) is None:
            return None
        lead = reaction(self._notes)
        if self._notes.kind == "reproduce" and not lead:
            if self._is_reproduced():
                lead = suggestion(self._notes.reply)
            elif self._case.fails_by_itself(self._notes.reproducer):
                lead = "That failure comes from my script, not from the bug."
        doubt, self._doubt = self._doubt, ""
        return replace(move, thought=join(lead, doubt, move.thought))

    def _garbled(self, moves: Iterator[Action]) -> Iterator[Action]:
        for number, move in enumerate(moves):
            if self._garbled_turn is not None and number >= self._garbled_turn and not move.mistake:
                self._garbled_turn = None
                yield mistakes.malformed(move, self._chance)
            yield move

    def _turns(self) -> Iterator[Action]:
        tree, notes = self._task.tree, self._notes
        paths = changed_paths(tree, self._fixed)
        if not paths or any(path not in tree or path not in self._fixed for path in paths):
            raise CannotTeach("the fix creates or deletes a file")
        if not (script := self._case.key.reproducer):
            raise CannotTeach("the task has no reproducer")
        if notes.tree == tree or not (yield from self._review(script)):
            if is_given(script, notes.context) and self._starts_by_running():
                yield from self._reproduce(script)
            for path in paths:
                yield from self._moves.locate(path, self._fixed[path])
            yield from self._reproduce(script)
            if (yield from self._make_wrong_fixes(paths[0], script)):
                return
            yield from self._moves.rewrite(self._fixed)
        if not notes.verdict:
            yield _VERIFY
        if self._planted and notes.verdict != "PASSED":
            yield from self._report(self._planted)
        if notes.verdict != "PASSED":
            raise CannotTeach("the reference fix does not pass verification")
        reported = f"Fixed. {self._planted} is wrong, and reported."
        yield SUBMIT.action(
            "It passed.", summary=reported if self._planted else "Fixed and verified."
        )

    def _review(self, script: str) -> Generator[Action, None, bool]:
        """After a takeover, verifies the student's edits and returns whether they fix the bug."""
        notes = self._notes
        is_right, can_run = self._case.is_resolved_by(notes.tree), is_given(script, notes.context)
        if is_right or can_run:
            yield from self._reproduce(script)
        if not notes.verdict:
            yield _VERIFY
        if is_right:
            is_excused = self._planted is not None and notes.names_failing(self._planted)
            return notes.verdict == "PASSED" or is_excused
        if notes.verdict == "PASSED":
            if can_run and not self._case.run(script, notes.tree).passed:
                yield CREATE_REPRODUCER.action("Check the issue's example too.", script_code=script)
                yield _VERIFY
            else:
                self._doubt = "The checks pass, but my edit may not hold for other inputs."
        return False

    def _starts_by_running(self) -> bool:
        if self._notes.reproducer is not None:
            return True
        if "empty_search" in self._due or self._notes.turns:
            return False
        return self._chance.random() < _REPRODUCE_FIRST

    def _is_reproduced(self) -> bool:
        return self._case.is_reproduced_by(self._notes.reproducer)

    def _reproduce(self, script: str) -> Iterator[Action]:
        if self._is_reproduced():
            return
        if not is_given(script, self._notes.context):
            raise CannotTeach("the reproducer needs a value that the issue does not give")
        wrong = []
        if "passing_reproducer" in self._due:
            tried = mistakes.unchecked_scripts(script)
            wrong += [next((s for s in tried if self._passes(s)), "")]
        if "broken_reproducer" in self._due:
            tried = iter(mistakes.broken_scripts(script, self._chance))
            wrong += [next((s for s in tried if self._case.fails_by_itself(s)), "")]
        for code in filter(None, wrong):
            yield CREATE_REPRODUCER.action("Reproduce it.", mistake=True, script_code=code)
        yield CREATE_REPRODUCER.action("Reproduce it.", script_code=script)
        if not self._is_reproduced():
            raise CannotTeach("the task's reproducer does not tell the bug from the fix")

    def _passes(self, script: str) -> bool:
        return self._case.run(script, self._task.tree).passed

    def _make_wrong_fixes(self, path: str, script: str) -> Generator[Action, None, bool]:
        """Makes the plan's wrong fixes, and returns whether the episode ended there."""
        giving_up, loops = "give_up" in self._due, CORRECTIONS + 1
        wanted = loops if giving_up else ("wrong_fix" in self._due) * (1 + self._plan.twice)
        if wanted:
            where = Workspace(self._task), path, self._fixed[path], self._notes.seen[path]
            found = wrong_fixes.failing(*where, script, wanted, self._chance)
            for wrong in found if len(found) == loops or not giving_up else []:
                yield from self._moves.misfix(path, wrong.file)
                yield _VERIFY
            if len(found) == loops:
                reason = f"{loops} fixes failed, and the script still fails. The bug is not fixed."
                # Only the tfd protocol limits corrections.
                thought = SPENT if self._notes.run.endswith(SPENT) else "Stop here."
                yield GIVE_UP.action(thought, reason=reason)
                return True
        if "broken_neighbour" in self._due and not self._planted:
            workspace = Workspace(self._task)
            if extra := wrong_fixes.overreaching(workspace, path, self._fixed, script):
                yield from self._moves.overreach(self._fixed, path, extra)
                yield _VERIFY
        return False

    def _report(self, test: str) -> Iterator[Action]:
        if not self._notes.names_failing(test):
            raise CannotTeach("verification does not name the planted test")
        yield VIEW_FILE.action("Read it.", file_path=file_of(test))
        evidence = "It demands the behaviour that the issue reports as the bug."
        yield REPORT_DEFECT.action("It contradicts the issue.", test=test, evidence=evidence)
        yield VERIFY_FIX.action("Check the rest.")
