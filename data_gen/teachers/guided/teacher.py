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
from fixloop.agent.tools.run_code import RUN_CODE
from fixloop.agent.tools.run_tests import RUN_TESTS
from fixloop.agent.tools.state import CORRECTIONS
from fixloop.agent.tools.submit import SUBMIT
from fixloop.agent.tools.verify_fix import SPENT, VERIFY_FIX
from fixloop.agent.tools.view_file import VIEW_FILE
from fixloop.agent.trajectory import Message
from fixloop.config import EpisodeSettings
from fixloop.config.generate import InjectedError
from fixloop.data_gen.case import Case
from fixloop.data_gen.context import is_given
from fixloop.data_gen.teachers.guided import explanations, mistakes, wrong_fixes
from fixloop.data_gen.teachers.guided.moves import CannotTeach, Hunk, Moves
from fixloop.data_gen.teachers.guided.phrases import Phrases
from fixloop.data_gen.teachers.guided.probes import probe
from fixloop.data_gen.teachers.guided.thoughts import join, reaction, suggestion
from fixloop.data_gen.teachers.notes import Notes
from fixloop.runtime.testrun import file_of
from fixloop.runtime.workspace import Workspace
from fixloop.source.patch import changed_paths

_REPRODUCE_FIRST = 0.9
"""The share of episodes that reproduce the bug before searching, where they can.

A crash then gives a traceback to follow, and a model that gets lost has its reproducer already.
"""
_PROBE, _MODULE_TESTS = 0.6, 0.2
"""The shares of episodes that print values before the fix, and that run tests after a small one."""
_SMALL_FIX = 3
_NO_WAY = "no short way leads from the issue to the bug"


@dataclass(frozen=True)
class EpisodePlan:
    """The errors to inject into one episode. Any that the task does not allow is left out."""

    seed: str = ""
    errors: frozenset[InjectedError] = frozenset()
    twice: bool = False
    """Whether a wrong fix is followed by another."""
    terse: bool = False
    """Whether thoughts are a few words, not the evidence and the reason."""


class Teacher:
    def __init__(self, case: Case, plan: EpisodePlan, episode: EpisodeSettings) -> None:
        self._case, self._plan, self._episode = case, plan, episode
        self._task, self._fixed, self._planted = case.task, case.fixed, case.planted
        self._chance = random.Random(f"{plan.seed}:{case.task.id}")
        self._notes = Notes(case.task)
        self._due = set(plan.errors)
        self._say = Phrases(plan.terse)
        self._verify = VERIFY_FIX.action(self._say("verify"))
        self._moves = Moves(self._notes, episode.view_lines, self._due, self._chance, self._say)
        self._garbled_turn = self._chance.randrange(5) if "malformed_call" in self._due else None
        self._doubt = ""
        self._actions = self._garbled(self._turns())

    def act(self, messages: Sequence[Message]) -> Action | None:
        self._notes.follow(messages)
        if (move := next(self._actions, None)) is None:
            return None
        notes = self._notes
        lead = reaction(notes) if self._plan.terse else explanations.observation(notes)
        if notes.kind == "reproduce" and not reaction(notes):
            if self._is_reproduced():
                lead = join(lead, suggestion(notes.reply))
            elif self._case.fails_by_itself(notes.reproducer):
                lead = join(lead, self._say("own_fault"))
        doubt, self._doubt = self._doubt, ""
        return replace(move, thought=join(lead, doubt, move.thought))

    def _garbled(self, moves: Iterator[Action]) -> Iterator[Action]:
        for number, move in enumerate(moves):
            if self._garbled_turn is not None and number >= self._garbled_turn and not move.mistake:
                self._garbled_turn = None
                yield mistakes.malformed(move, self._chance)
            yield move

    def _turns(self) -> Iterator[Action]:
        notes, moves, fixed = self._notes, self._moves, self._fixed
        if moves.new_files(fixed) and not notes.is_full:
            raise CannotTeach("the fix creates a file, which the compact tools cannot")
        if not (script := self._case.key.reproducer):
            raise CannotTeach("the task has no reproducer")
        if notes.tree == self._task.tree or not (yield from self._review(script)):
            if is_given(script, notes.context) and self._starts_by_running():
                yield from self._reproduce(script)
            if not (yield from moves.locate(fixed)) and not moves.new_files(fixed):
                raise CannotTeach(_NO_WAY if moves.hunks(fixed) else "no tool can make the fix")
            yield from self._reproduce(script)
            if hunk := next(filter(moves.is_seen, moves.hunks(fixed)), None):
                yield from self._probe(hunk, script)
                if hunk[0] in self._task.tree and (
                    yield from self._make_wrong_fixes(hunk[0], script)
                ):
                    return
            yield from self._fix(script)
        if not notes.verdict:
            yield self._verify
        if self._planted and notes.verdict != "PASSED":
            yield from self._report(self._planted)
        if notes.verdict != "PASSED":
            whole = "the reference fix does not pass verification"
            raise CannotTeach(_NO_WAY if moves.hunks(fixed) else whole)
        changed = explanations.changed(notes, changed_paths(self._task.tree, notes.tree))
        summary = self._say("summary", changed=changed, checked=explanations.checked(notes))
        reported = f"Fixed. {self._planted} is wrong, and reported."
        yield SUBMIT.action(self._say(SUBMIT.name), summary=reported if self._planted else summary)

    def _probe(self, hunk: Hunk, script: str) -> Iterator[Action]:
        """Sometimes prints the values that reach the faulty line."""
        (path, difference), notes = hunk, self._notes
        if notes.is_full and notes.tree == self._task.tree and self._chance.random() < _PROBE:
            line = difference.targets(notes.tree[path])[-1]
            if line in notes.seen[path] and (found := probe(self._case, path, line, script)):
                names = " and ".join(f"`{name}`" for name in found.names)
                yield RUN_CODE.action(self._say("probe", line=line, names=names), code=found.code)

    def _fix(self, script: str) -> Iterator[Action]:
        """Fixes the places in context, then looks for others for as long as the bug remains."""
        notes, moves, fixed = self._notes, self._moves, self._fixed
        hunks, broken = moves.hunks(fixed), notes.failing_test()
        yield from moves.rewrite(fixed)
        while moves.hunks(fixed):
            passes = self._case.run(script, notes.tree).passed
            if passes and self._case.is_resolved_by(notes.tree):
                break
            if notes.is_full and notes.kind == "edit":
                yield RUN_CODE.action(self._say("try_script"), code=script)
                self._doubt = self._say("elsewhere") if passes else ""
            if not (yield from moves.locate(fixed)):
                self._doubt = ""
                break
            yield from moves.rewrite(fixed)
        if not notes.is_full or not notes.unverified:
            return
        size = sum(max(d.end - d.start, len(d.lines)) for _, d in hunks)
        if broken and not self._planted:
            yield RUN_TESTS.action(self._say("retest"), tests=[broken])
        elif hunks and (size > _SMALL_FIX or self._chance.random() < _MODULE_TESTS):
            yield from moves.run_module_tests(hunks[0][0])

    def _review(self, script: str) -> Generator[Action, None, bool]:
        """After a takeover, verifies the student's edits and returns whether they fix the bug."""
        notes = self._notes
        is_right, can_run = self._case.is_resolved_by(notes.tree), is_given(script, notes.context)
        if is_right or can_run:
            yield from self._reproduce(script)
        if not notes.verdict:
            yield self._verify
        if is_right:
            is_excused = self._planted is not None and notes.names_failing(self._planted)
            return notes.verdict == "PASSED" or is_excused
        if notes.verdict == "PASSED":
            if can_run and not self._case.run(script, notes.tree).passed:
                yield CREATE_REPRODUCER.action(self._say("example_too"), script_code=script)
                yield self._verify
            else:
                self._doubt = self._say("doubt")
        return False

    def _starts_by_running(self) -> bool:
        if self._notes.reproducer is not None:
            return True
        if self._episode.lists_suspects and not self._moves.is_named(self._fixed):
            return True  # Its reply lists the suspects.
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
        value = explanations.expected(script)
        is_stated = value and value in self._task.issue
        thought = join(self._say("expects", value=value) * bool(is_stated), self._say("reproduce"))
        for code in filter(None, wrong):
            yield CREATE_REPRODUCER.action(thought, mistake=True, script_code=code)
        yield CREATE_REPRODUCER.action(thought, script_code=script)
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
            tried = found if len(found) == loops or not giving_up else []
            for number, wrong in enumerate(tried, 1):
                yield from self._moves.misfix(path, wrong.file)
                yield self._verify
                if number < loops:  # Even on the right line: a student cannot know that it is.
                    yield from self._moves.undo(path, self._task.tree[path])
            if len(found) == loops:
                reason = f"{loops} fixes failed, and the script still fails. The bug is not fixed."
                # Only the tfd protocol limits corrections.
                thought = SPENT if self._notes.run.endswith(SPENT) else self._say("stop")
                yield GIVE_UP.action(thought, reason=reason)
                return True
        is_known = all(map(self._moves.is_seen, self._moves.hunks(self._fixed)))
        if "broken_neighbour" in self._due and not self._planted and is_known:
            workspace = Workspace(self._task)
            if extra := wrong_fixes.overreaching(workspace, path, self._fixed, script):
                yield from self._moves.overreach(self._fixed, path, extra)
                yield self._verify
        return False

    def _report(self, test: str) -> Iterator[Action]:
        if not self._notes.names_failing(test):
            raise CannotTeach("verification does not name the planted test")
        yield VIEW_FILE.action(self._say("read_test"), file_path=file_of(test))
        evidence = "It demands the behaviour that the issue reports as the bug."
        yield REPORT_DEFECT.action(self._say("report"), test=test, evidence=evidence)
        yield VERIFY_FIX.action(self._say("verify_rest"))
