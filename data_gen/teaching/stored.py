"""`data replay` and `data export`: what can be done with a finished data folder."""

import json
import re
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from fixloop import __version__
from fixloop.config import EpisodeSettings
from fixloop.data_gen.teaching.case import Rejection
from fixloop.data_gen.teaching.notes import exchanges
from fixloop.data_gen.teaching.replay import divergence
from fixloop.data_gen.teaching.sources import case_of
from fixloop.errors import BadInput
from fixloop.parallel import in_order
from fixloop.progress import Progress
from fixloop.store import Record, digest_files, open_input, open_output, read_records, write_whole
from fixloop.taskset import TaskSet
from fixloop.trajectory import DEMONSTRATIONS, Demonstration, Message


class Mismatch(Record):
    row: int
    task_id: str
    difference: str


class Replayed(Record):
    replayed: int
    confirmed: int
    mismatches: tuple[Mismatch, ...]

    def describe(self) -> str:
        found = [f"Row {m.row} ({m.task_id}), {m.difference}" for m in self.mismatches]
        return "\n".join(
            [*found, f"{self.confirmed} of {self.replayed} trajectories replay exactly."]
        )


def replay(data: Path, tasks: TaskSet, every: int = 1) -> Replayed:
    """Runs each call of each trajectory again, or of every nth. No run is shared."""
    manifest = open_input(data, "trajectories")
    if manifest.settings["tasks"] != tasks.digest:
        raise BadInput(f"{data} was not made from {tasks.folder}. Name the task set that it was.")
    work = partial(_replayed, tasks, EpisodeSettings.model_validate(manifest.settings["episode"]))
    total = sum(1 for _ in read_records(data / DEMONSTRATIONS, Demonstration))
    rows = enumerate(read_records(data / DEMONSTRATIONS, Demonstration), 1)
    count, mismatches = len(range(0, total, every)), []
    with Progress("replay", count) as progress:
        for found in in_order(work, islice(rows, 0, None, every), portable=True):
            mismatches += [found] if found else []
            progress.advance()
    return Replayed(replayed=count, confirmed=count - len(mismatches), mismatches=tuple(mismatches))


def _replayed(
    tasks: TaskSet, settings: EpisodeSettings, numbered: tuple[int, Demonstration]
) -> Mismatch | None:
    number, row = numbered
    case = case_of(tasks, row.task_id)
    if isinstance(case, Rejection):
        found: str | None = f"its variant cannot be made again: {case.reason}"
    else:
        found = divergence(case.task, row.messages, settings)
    return Mismatch(row=number, task_id=row.task_id, difference=found) if found else None


def export_atif(data: Path, folder: Path) -> int:
    """Writes one file for each trajectory, and returns their number."""
    open_input(data, "trajectories")
    identity = {"format": "atif", "data": digest_files(data / DEMONSTRATIONS)}
    numbers: Counter[str] = Counter()
    with open_output(folder, "export", identity) as output:
        (folder / "trajectories").mkdir(exist_ok=True)
        for row in read_records(data / DEMONSTRATIONS, Demonstration):
            stem = re.sub(r"[^\w.-]", "_", row.task_id)[:200]
            numbers[stem] += 1
            name = f"{stem}.{numbers[stem]}"
            text = json.dumps(as_atif(row, name), indent=1, ensure_ascii=False)
            write_whole(folder / "trajectories" / f"{name}.json", f"{text}\n".encode())
        output.finish({"trajectories": numbers.total()})
    return numbers.total()


def as_atif(row: Demonstration, name: str) -> dict[str, Any]:
    """ATIF refuses unknown keys, so the reward and the loss go under `extra`."""
    steps = [{"source": message.role, "message": message.content} for message in row.messages[:2]]
    steps += [_step(*pair, f"call_{n}") for n, pair in enumerate(exchanges(row.messages), 1)]
    about = row.model_dump(include={"task_id", "project", "bug_class", "source", "recovery"})
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": name,
        "agent": {"name": "fixloop", "version": __version__, "tool_definitions": list(row.tools)},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {"total_steps": len(steps)},
        "extra": about | {"reward": float("give_up" not in row.recovery)},
    }


def _step(turn: Message, reply: Message, call_id: str) -> dict[str, Any]:
    step: dict[str, Any] = {"source": "agent", "message": turn.content}
    result = {"content": reply.content}
    for call in turn.tool_calls:
        named = {"tool_call_id": call_id, "function_name": call.tool}
        step["tool_calls"] = [named | {"arguments": call.arguments}]
        result["source_call_id"] = call_id
    return step | {"observation": {"results": [result]}, "extra": {"loss": turn.loss}}
