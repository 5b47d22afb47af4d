"""An episode, one action at a time, and the loop that drives it with a policy."""

from collections.abc import Callable, Sequence

from fixloop.agent.policy import TIME_BUDGET, Action, ContextFull, Policy, Unreadable
from fixloop.agent.protocols import protocol_of
from fixloop.agent.stalls import REPEAT_NOTICE, is_repeat, is_stalled
from fixloop.agent.toolbox import Toolbox
from fixloop.agent.trajectory import Budget, Ending, Invalid, Message, Trajectory, Turn
from fixloop.config import EpisodeSettings
from fixloop.runtime.workspace import Workspace
from fixloop.sandbox.slots import clock
from fixloop.tasks.task import Task

Watcher = Callable[[int, Message, Message], None]
"""A callback for each finished turn: its number, the agent's message and the reply."""


def system_prompt(settings: EpisodeSettings) -> str:
    return protocol_of(settings).system_prompt()


def opening(issue: str, settings: EpisodeSettings) -> list[Message]:
    system = Message(role="system", content=system_prompt(settings))
    return [system, Message(role="user", content=issue)]


class Episode:
    """One episode on a task. Call `step` with the agent's actions until `ending` is set."""

    def __init__(self, task: Task, settings: EpisodeSettings) -> None:
        self.toolbox = Toolbox(Workspace(task), settings)
        self.messages = opening(task.issue, settings)
        self.turns: list[Turn] = []
        self.ending: Ending | None = None
        self._settings, self._started = settings, clock()
        self._limit: Budget | None = None

    def step(self, action: Action) -> Message:
        """Carries out the action, and returns the reply."""
        if self.ending:
            raise ValueError(f"The episode has ended: {self.ending}.")
        self._started += action.waited
        invalid, turn, reply = _respond(action, self.toolbox)
        self.messages += [turn, reply]
        measured = {name: getattr(action, name) for name in Turn.model_fields.keys() - {"invalid"}}
        self.turns.append(Turn(invalid=invalid, **measured))
        toolbox = self.toolbox
        if toolbox.is_full and not toolbox.spent and is_repeat(self.messages):
            self.messages[-1] = reply.model_copy(update={"content": reply.content + REPEAT_NOTICE})
        if invalid and toolbox.spent:
            self.ending = "out_of_budget"
        elif toolbox.ending:
            self.ending = toolbox.ending
        elif is_stalled(self.turns, self.messages):
            self.ending = "stalled"
        elif limit := self._spent():
            self.ending, self._limit = "out_of_budget", limit
        return self.messages[-1]

    def trajectory(self) -> Trajectory:
        """The record so far. An episode that is left unfinished counts as out of budget."""
        toolbox, ending = self.toolbox, self.ending or "out_of_budget"
        return Trajectory(
            task_id=toolbox.workspace.task.id,
            messages=tuple(self.messages),
            turns=tuple(self.turns),
            ending=ending,
            reproduced=toolbox.reproduced,
            limit="corrections" if toolbox.spent and ending == "out_of_budget" else self._limit,
            patch=toolbox.workspace.patch(),
            reproducer=toolbox.reproducer,
            verified=toolbox.verified,
            defects=tuple(toolbox.defects),
        )

    def _spent(self) -> Budget | None:
        settings = self._settings
        if len(self.turns) >= settings.max_turns:
            return "turns"
        if settings.max_tokens and sum(turn.written for turn in self.turns) >= settings.max_tokens:
            return "tokens"
        is_late = settings.max_seconds and clock() - self._started >= settings.max_seconds
        return "time" if is_late else None


def roll_out(
    task: Task, policy: Policy, settings: EpisodeSettings, watch: Watcher | None = None
) -> Trajectory:
    episode = Episode(task, settings)
    while not episode.ending:
        try:
            action = _act(policy, episode.messages, settings.max_seconds)
        except ContextFull:
            episode.ending = "context_full"
            break
        if action is None:
            break
        episode.step(action)
        if watch:
            watch(len(episode.turns), *episode.messages[-2:])
    return episode.trajectory()


def _act(policy: Policy, messages: Sequence[Message], seconds: float | None) -> Action | None:
    before = TIME_BUDGET.set(seconds)
    try:
        return policy.act(messages)
    finally:
        TIME_BUDGET.reset(before)


def _respond(action: Action, toolbox: Toolbox) -> tuple[Invalid | None, Message, Message]:
    """Runs the action, and returns its fault, if any, with the turn and the reply.

    A malformed call gets an error that says what was wrong, and the episode goes on.
    """
    if isinstance(action.call, Unreadable):
        turn = Message(role="assistant", content=action.thought)
        return action.call.cause, turn, Message(role="user", content=f"Error: {action.call.advice}")
    fault = toolbox.protocol.check(action.call)
    loss = not (fault or action.mistake)
    turn = Message(role="assistant", content=action.thought, tool_calls=(action.call,), loss=loss)
    reply = f"Error: {fault[1]}" if fault else toolbox.call(action.call)
    return fault[0] if fault else None, turn, Message(role="tool", content=reply)
