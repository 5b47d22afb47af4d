"""A run with several attempts: each is judged and logged, then one is chosen as the episode."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from fixloop.config import EvalSettings
from fixloop.console.progress import Progress
from fixloop.errors import MachineFault, Refused, unfinished
from fixloop.eval.results.records import Selection
from fixloop.eval.results.run import ATTEMPTS, EPISODES, Attempt, Episode
from fixloop.eval.scoring.evidence import best_of
from fixloop.eval.scoring.references import scorable
from fixloop.eval.scoring.scoring import record_episodes, with_retry
from fixloop.parallel.pool import as_finished
from fixloop.storage.store import Output
from fixloop.tasks.taskset import TaskSet

AttemptMaker = Callable[[str, int, int], Episode]
"""Makes the episode of a task id, a sample's number from 0, and an attempt's number from 1."""

_Key = tuple[str, int, int]


def record_attempts(
    tasks: TaskSet, make: AttemptMaker, output: Output, settings: EvalSettings, portable: bool
) -> None:
    """Makes each attempt that the run lacks, then chooses an episode from each sample's attempts.

    There is no early stop: later attempts bring the reproducers that expose an earlier patch.
    """
    task_ids, numbers = scorable(tasks, output, portable), range(1, settings.attempts + 1)
    done = {attempt.key for attempt in output.resume(ATTEMPTS, Attempt)}
    # A task's attempts are adjacent, so they start together and share their prompt's KV cache.
    wanted = [
        (t, sample, n) for t in task_ids for sample in range(settings.samples) for n in numbers
    ]
    todo = [key for key in wanted if key not in done]
    faults, refused = [], {}
    with Progress("attempts", len(wanted), len(wanted) - len(todo), settings.batch) as progress:
        for key, outcome in as_finished(partial(_attempt, make), todo, settings.batch, portable):
            if isinstance(outcome, Refused):
                refused[key] = str(outcome)
            elif isinstance(outcome, MachineFault):
                faults.append(outcome)
                continue
            else:
                output.append(ATTEMPTS, Attempt(number=key[2], episode=outcome))
            progress.advance()
        if faults:
            raise unfinished(faults, "attempts were not scored")
    chosen = {(episode.task_id, episode.sample) for episode in output.resume(EPISODES, Episode)}
    waiting = {
        a.key: a.episode for a in output.resume(ATTEMPTS, Attempt) if a.key[:2] not in chosen
    }
    episode = partial(_chosen, tasks, {**waiting, **refused}, numbers)
    record_episodes("choosing", tasks, episode, output, None, settings.samples, portable, task_ids)


def _attempt(make: AttemptMaker, key: _Key) -> tuple[_Key, Episode | MachineFault]:
    task_id, sample, number = key
    return key, with_retry(lambda sample: make(task_id, sample, number), sample)


def _chosen(
    tasks: TaskSet,
    outcomes: Mapping[_Key, Episode | str],
    numbers: Sequence[int],
    task_id: str,
    sample: int,
) -> Episode:
    """The chosen attempt, with a record of all. An outcome that is text is a server's refusal."""
    attempts = []
    for number in numbers:
        if isinstance(outcome := outcomes[task_id, sample, number], str):
            raise Refused(outcome)  # A choice among fewer attempts would be on another budget.
        attempts.append(outcome)
    choice = best_of(tasks.task(task_id), [a.trajectory for a in attempts if a.trajectory])
    selection = Selection(choice=choice, attempts=tuple(a.attempts[0] for a in attempts))
    return attempts[choice.chosen - 1].model_copy(update={"selection": selection})
