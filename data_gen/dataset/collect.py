"""Turns the rollout log into a data folder, with one task in memory at a time."""

from collections.abc import Collection, Iterator
from pathlib import Path

from fixloop.agent.tools.toolsets import offered
from fixloop.agent.trajectory import DEMONSTRATIONS
from fixloop.config import GenerateSettings
from fixloop.data_gen.case import Rejection
from fixloop.data_gen.dataset.card import Counts, Generated, write_card
from fixloop.data_gen.dataset.rollouts import TaskRollouts
from fixloop.data_gen.dataset.selection import over_budget, surplus
from fixloop.errors import BadInput
from fixloop.storage.store import REJECTED, Output
from fixloop.tasks.taskset import TaskSet

ROLLOUT_LOG = "episodes.jsonl"


class NothingKept(BadInput):
    """Every trajectory was rejected."""


def collect(
    tasks: TaskSet,
    output: Output,
    settings: GenerateSettings,
    model: str | None,
    known: Collection[str],
) -> Generated:
    """Selects among the logged rollouts, and writes the data, the rejections and the card.

    `known` has the fingerprints of trajectories that earlier data holds.
    """
    log = output.path / ROLLOUT_LOG
    candidates = [c for rollouts in _in_order(tasks, log) for c in rollouts.candidates()]
    dropped = {c: "a near-duplicate of earlier data" for c in candidates if c.fingerprint in known}
    dropped |= surplus([c for c in candidates if c not in dropped], settings.per_task)
    if settings.token_budget:
        distinct = [candidate for candidate in candidates if candidate not in dropped]
        dropped |= over_budget(distinct, settings.token_budget, settings.seed)
    counts = Counts()
    with (
        (output.path / DEMONSTRATIONS).open("w", encoding="utf-8") as kept,
        (output.path / REJECTED).open("w", encoding="utf-8") as rejected,
    ):
        for rollouts in _in_order(tasks, log):
            rejections = list(rollouts.rejected)
            if output.manifest.settings["source"] == "model":
                counts.played(rollouts, settings.hints)
            for candidate, accepted in zip(rollouts.candidates(), rollouts.sound, strict=True):
                if reason := dropped.get(candidate):
                    reason = f"a drill: {reason}" if candidate.is_drill else reason
                    rejections.append(Rejection(task_id=accepted.row.task_id, reason=reason))
                else:
                    tools = tuple(offered(accepted.row.messages[0].content)[1])
                    print(
                        accepted.row.model_copy(update={"tools": tools}).model_dump_json(),
                        file=kept,
                    )
                    counts.keep(accepted, rollouts.task_id, tasks.project(rollouts.task_id))
            rejected.writelines(f"{row.model_dump_json()}\n" for row in rejections)
            counts.reasons.update(row.reason for row in rejections)
    if not counts.tokens:
        log.unlink()  # With nothing kept, other settings may take the folder.
        listed = "; ".join(f"{reason} ({count})" for reason, count in counts.reasons.most_common())
        raise NothingKept(f"No trajectory was kept: {listed}. See {output.path / REJECTED}.")
    result = counts.result(
        len(tasks.entries), settings.tokenizer, output.manifest.settings["sandbox"]
    )
    is_guided = output.manifest.settings["source"] == "guided" and not settings.perfect
    write_card(output.path, result, settings.recovery.model_dump() if is_guided else {}, model)
    return result


def _in_order(tasks: TaskSet, log: Path) -> Iterator[TaskRollouts]:
    """Reads the log in the task set's order, so that the data does not depend on timing."""
    with log.open("rb") as file:
        places, at = {}, 0
        for line in file:
            places[TaskRollouts.model_validate_json(line).task_id] = at
            at += len(line)
        for task_id in tasks.entries:
            file.seek(places[task_id])
            yield TaskRollouts.model_validate_json(file.readline())
