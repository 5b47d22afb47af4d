"""DAgger-style takeover: the student acts until its first mistake, then the teacher finishes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from fixloop.agent.policy import Action, ContextFull, Policy
from fixloop.agent.protocols import protocol_of
from fixloop.agent.stalls import is_repeat
from fixloop.agent.tools.create_file import CREATE_FILE
from fixloop.agent.tools.create_reproducer import shows_failure
from fixloop.agent.tools.files import relative
from fixloop.agent.tools.give_up import GIVE_UP
from fixloop.agent.tools.report_defect import REPORT_DEFECT
from fixloop.agent.tools.submit import SUBMIT
from fixloop.agent.tools.toolsets import TOOLS
from fixloop.agent.tools.verify import names
from fixloop.agent.trajectory import Call, Message, Preference
from fixloop.config import EpisodeSettings
from fixloop.data_gen.case import Case
from fixloop.data_gen.teachers.edits import differences
from fixloop.data_gen.teachers.grounding import ungrounded_turns
from fixloop.data_gen.teachers.guided.moves import CannotTeach
from fixloop.data_gen.teachers.guided.teacher import EpisodePlan, Teacher
from fixloop.data_gen.teachers.notes import Notes
from fixloop.data_gen.teachers.recovery import without_mistakes
from fixloop.data_gen.teachers.truthfulness import false_claims
from fixloop.source.patch import changed_paths
from fixloop.source.tree import Tree

_FAILURES = ("Error: ", "No matches.", "No files.")
_IDLE_READS = 3


def _as_turn(move: Action, loss: bool) -> Message:
    calls = (move.call,) if isinstance(move.call, Call) else ()
    return Message(role="assistant", content=move.thought, tool_calls=calls, loss=loss)


class DaggerPolicy:
    def __init__(
        self, student: Policy, case: Case, settings: EpisodeSettings, seed: str, terse: bool = False
    ) -> None:
        self._student, self._case = student, case
        self._protocol = protocol_of(settings)
        plan = EpisodePlan(seed, terse=terse)
        self._new_teacher = partial(Teacher, case, plan, settings)
        self._teacher = self._new_teacher()
        self._withheld: Action | None = None
        self._notes = Notes(case.task)
        self._idle: list[int] = []
        self._wrong: list[int] = []
        self.taken_over_at: int | None = None
        """The number of turns that the student took, if the teacher had to take over."""

    def act(self, messages: Sequence[Message]) -> Action | None:
        if self.taken_over_at is None:
            self._wrong = self._mistakes(messages)
            with suppress(ContextFull):
                move = None if self._wrong else self._student.act(messages)
                if move and not self._is_final_mistake(move):
                    return move
                self._withheld = move
            self.taken_over_at = self._notes.turns
        return self._teacher.act(messages)

    def with_loss(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        """The messages, with no loss on the student's mistaken, ungrounded or untrue turns."""
        own = len(messages) if self.taken_over_at is None else 2 + 2 * self.taken_over_at
        guesses = ungrounded_turns(self._case.task, messages[:own])
        untrue = false_claims(self._case, messages[:own])
        masked = {2 * turn for turn in (*self._wrong, *guesses, *untrue)}
        pairs = zip(messages, without_mistakes(self._case.task, messages), strict=True)
        return tuple(
            message.model_copy(update={"loss": judged.loss and at not in masked})
            if at < own
            else message
            for at, (message, judged) in enumerate(pairs)
        )

    def preferences(self, messages: Sequence[Message]) -> tuple[Preference, ...]:
        """The turn that caused the takeover, beside the teacher's turn in the same context."""
        if self.taken_over_at is not None and self._withheld:
            at = 2 + 2 * self.taken_over_at
            chosen, rejected = messages[at], _as_turn(self._withheld, loss=False)
        elif self.taken_over_at and self._wrong and (at := 2 * self._wrong[-1]):
            try:
                move = self._new_teacher().act(messages[:at])
            except CannotTeach:
                move = None
            if move is None:
                return ()
            chosen, rejected = _as_turn(move, loss=True), messages[at]
        else:
            return ()
        is_same = chosen.tool_calls == rejected.tool_calls
        return () if is_same else (Preference(at=at, chosen=chosen, rejected=rejected),)

    def _mistakes(self, messages: Sequence[Message]) -> list[int]:
        """The numbers of the turns that the last output shows to be wrong."""
        notes, before = self._notes, dict(self._notes.tree)
        notes.follow(messages)
        if not notes.turns:
            return []
        turn, reply = messages[-2:]
        if not notes.tool or notes.reply.startswith(_FAILURES) or is_repeat(messages):
            return [notes.turns]
        if notes.kind == "reproduce":
            is_sound = shows_failure(notes.reply) and self._case.is_reproduced_by(notes.reproducer)
            return [] if is_sound else [notes.turns]
        if notes.kind == "edit":
            return [] if self._helps(before, notes.tree) else [notes.turns]
        if notes.kind == "verify" and notes.reply.startswith("FAILED"):
            planted = self._case.planted
            is_fair = notes.tree == self._case.task.tree or (planted and planted in notes.reply)
            # Turn 0 starts the takeover but masks no turn: `without_mistakes` finds the bad edits.
            return [] if is_fair else [0]
        if notes.kind == "read":
            self._idle = [] if self._is_near(turn, reply) else [*self._idle, notes.turns]
        return self._idle if len(self._idle) >= _IDLE_READS else []

    def _is_near(self, turn: Message, reply: Message) -> bool:
        """Whether a read brought the bug into context, or listed its file for the first time."""
        tree, fixed = self._notes.tree, self._case.fixed
        for path in (path for path in changed_paths(tree, fixed) if path in tree and path in fixed):
            lines = [n for d in differences(tree[path], fixed[path]) for n in d.targets(tree[path])]
            is_open = path in turn.tool_calls[0].function.arguments
            if is_open and any(f"\n{n}:" in f"\n{reply.content}" for n in lines):
                return True
            if 0 < reply.content.count(path) == self._notes.context.count(path):
                return True
        return False

    def _helps(self, before: Tree, after: Tree) -> bool:
        """Whether the edit is a part of the reference fix, or is another way to pass the script."""

        def distance(tree: Tree) -> int:
            paths = [p for p in changed_paths(tree, fixed) if p in tree and p in fixed]
            found = [d for path in paths for d in differences(tree[path], fixed[path])]
            return sum(max(d.end - d.start, len(d.lines)) for d in found)

        fixed, script = self._case.fixed, self._notes.reproducer
        if distance(after) < distance(before):
            return True
        return script is not None and self._case.run(script, after).passed

    def _is_final_mistake(self, move: Action) -> bool:
        """Whether the action is a mistake that cannot be undone, and so must never be run."""
        if not isinstance(move.call, Call):
            return False
        tool = TOOLS.get(move.call.tool)
        if tool is REPORT_DEFECT and not REPORT_DEFECT.check(move.call):
            planted = self._case.planted
            return not (planted and names(move.call.arguments["test"], planted))
        if tool is CREATE_FILE and self._protocol.check(move.call) is None:
            # No tool deletes a file.
            return relative(move.call.arguments["file_path"].strip()) not in self._case.fixed
        if tool is not SUBMIT:
            return tool is GIVE_UP
        if self._notes.verdict != "PASSED":
            return not self._protocol.enforces_order
        return not self._case.is_resolved_by(self._notes.tree)
