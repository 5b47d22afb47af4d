"""`data export`: writes a data folder's trajectories in ATIF, Harbor's format."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from fixloop import __version__
from fixloop.agent.trajectory import DEMONSTRATIONS, Demonstration, Message
from fixloop.data_gen.teachers.notes import exchanges
from fixloop.storage.store import digest_files, open_input, open_output, read_records, write_whole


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
    """One trajectory in ATIF. The reward and loss go under `extra`, as ATIF refuses other keys."""
    steps = [{"source": message.role, "message": message.content} for message in row.messages[:2]]
    steps += [_step(*pair, f"call_{n}") for n, pair in enumerate(exchanges(row.messages), 1)]
    fields = {"task_id", "project", "bug_class", "source", "recovery", "drill"}
    about = row.model_dump(include=fields, exclude_none=True)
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
