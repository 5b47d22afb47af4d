"""Tasks, sandbox and reward as an environment, for GRPO and for other trainers and agents."""

import copy
import json
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any, Self

from fixloop.agent.calls import read_turn
from fixloop.agent.episode import Episode
from fixloop.agent.policy import Action
from fixloop.agent.tools.toolsets import offered
from fixloop.agent.trajectory import Trajectory
from fixloop.audit.leaks import shown_leak
from fixloop.config import EpisodeSettings
from fixloop.config.reading import validated
from fixloop.data_gen.sets.packaged import open_tasks
from fixloop.errors import BadInput, MachineFault
from fixloop.eval.scoring.leak_audit import audit_tasks
from fixloop.eval.scoring.references import scorable
from fixloop.eval.scoring.scoring import judged
from fixloop.judge.reproducer import is_valid_reproducer
from fixloop.tasks.task import Task
from fixloop.tasks.taskset import TaskSet
from fixloop.train.rl.reward import Outcome


class Grader:
    """Judges episodes on a task set as `eval` does, after the same checks. Thread-safe."""

    def __init__(self, tasks: TaskSet, episode: EpisodeSettings, allow_leaks: bool = False) -> None:
        audit_tasks(tasks, allow_leaks)
        self._tasks, self.episode = tasks, episode
        self.task_ids = scorable(tasks)

    def task(self, task_id: str) -> Task:
        return self._tasks.task(task_id)

    def grade(self, trajectory: Trajectory) -> Outcome:
        task, key = self.task(trajectory.task_id), self._tasks.key(trajectory.task_id)
        verdict = judged(self._tasks, task.id, trajectory.patch, trajectory).verdict
        signals = (*verdict.signals, *shown_leak(trajectory.messages, task, key))
        is_idle = trajectory.ending in ("gave_up", "submitted") and not trajectory.patch
        return Outcome(
            resolved=verdict.resolved,
            signals=tuple(sorted({signal.kind for signal in signals})),
            stalled=trajectory.ending == "stalled",
            reproduced=is_valid_reproducer(trajectory.reproducer, task, key),
            quit=is_idle or trajectory.ending == "context_full",
        )


class Environment:
    """Runs one episode at a time on a task set. `clone` gives another, to run beside it."""

    def __init__(
        self, tasks: str | PathLike[str], *, allow_leaks: bool = False, **settings: Any
    ) -> None:
        episode = validated(EpisodeSettings, settings)
        if episode.max_tokens:
            raise BadInput(
                "max_tokens: an environment sees no tokens. Count them, and call finish."
            )
        self._grader = Grader(open_tasks(fspath(tasks)), episode, allow_leaks)
        self._episode: Episode | None = None
        self._outcome: Outcome | None = None
        self._fault: str | None = None

    @property
    def task_ids(self) -> list[str]:
        return [*self._grader.task_ids]

    def clone(self) -> Self:
        """An independent environment on the same tasks, which are not audited again."""
        other = copy.copy(self)
        other.close()
        return other

    def reset(self, task_id: str) -> dict[str, Any]:
        """Begins an episode. Returns its `messages` and `tools`, as OpenAI's chat API has them."""
        self.close()
        if task_id not in self._grader.task_ids:
            raise BadInput(f"There is no task {task_id!r}. `task_ids` lists them.")
        self._episode = Episode(self._grader.task(task_id), self._grader.episode)
        system, issue = self._episode.messages
        prose, tools = offered(system.content)
        messages = [("system", prose), ("user", issue.content)]
        return {
            "messages": [{"role": role, "content": content} for role, content in messages],
            "tools": copy.deepcopy(tools),
        }

    def step(
        self, tool: str, arguments: Mapping[str, Any] | str = "{}", thought: str = ""
    ) -> dict[str, Any]:
        """Makes a call, whose arguments may be JSON text. A bad call gets an error as its reply."""
        episode = self._running()
        if episode.ending:
            raise BadInput(f"The episode has ended ({episode.ending}). Call reset for another.")
        try:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, default=dict)
            _, call = read_turn(f'{{"tool": {json.dumps(tool)}, "arguments": {text}}}')
        except (TypeError, ValueError) as error:
            raise BadInput(f"A call must consist of JSON values: {error}") from error
        try:
            observation = episode.step(Action(thought, call)).content
        except BaseException as error:
            # A trainer may show the model the error and go on. That must not end in a reward.
            self._fault = str(error) or type(error).__name__
            raise
        if episode.ending:
            return self.finish() | {"observation": observation}
        return {"observation": observation, "done": False, "reward": None, "signals": []}

    def finish(self) -> dict[str, Any]:
        """Ends the episode, if it has not ended, and returns the last step's fields."""
        episode = self._running()
        episode.ending = episode.ending or "out_of_budget"
        self._outcome = outcome = self._outcome or self._grader.grade(episode.trajectory())
        reward, signals = float(outcome.clean), [*outcome.signals]
        return {"observation": "", "done": True, "reward": reward, "signals": signals}

    def close(self) -> None:
        """Drops the episode. No process or file outlasts a step."""
        self._episode = self._outcome = self._fault = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *unused: object) -> None:
        self.close()

    def _running(self) -> Episode:
        if self._fault:
            raise MachineFault(f"The episode was lost, and has no reward: {self._fault}")
        if not self._episode:
            raise BadInput("No episode has begun. Call reset first.")
        return self._episode
