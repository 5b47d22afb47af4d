"""Compares training settings on one skill: naming a faulty line and its fix, in the right function.

`python benchmarks/repairs.py DATA VALIDATION_DATA FOLDER --model M [flags of train]` takes two data
folders of the guided teacher. It needs minutes where whole episodes need hours, and it scores
probabilities, which differ between settings long before a count of resolved tasks does.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import torch

from fixloop.agent.tools.create_reproducer import shows_failure, without_suspects
from fixloop.agent.trajectory import Message
from fixloop.data_gen.teachers.guided.thoughts import reason
from fixloop.models.chat import Chat
from fixloop.models.identity import locate_model
from fixloop.models.local.adapters import adapted
from fixloop.models.local.loading import load_base, load_tokenizer
from fixloop.models.local.precision import trained_on_nf4
from fixloop.train.data.rows import load

HELD_OUT = {"funcy", "kitchen", "routes"}
"""Projects of DATA that are scored beside VALIDATION_DATA, and not trained on."""
LONGEST, WIDTH = 1000, 120
FLAGS = ["--calls=text", "--dropout=0", "--accumulate=2", "--held-out=0", "--keep-checkpoints=0"]


def repair(messages: tuple[Message, ...]) -> tuple[str, str] | None:
    """The question and answer in a trajectory whose fix is one edit of one line."""
    calls = [(at, c.arguments) for at, m in enumerate(messages) if m.loss for c in m.tool_calls]
    edits = [(at, a) for at, a in calls if "old_str" in a and "Undo" not in messages[at].content]
    if len(edits) != 1:
        return None
    [(at, edit)] = edits
    replies = [m.content for m in messages[:at] if m.role == "tool"]
    views = {r: re.sub(r"(?m)^\d+:", "", r) for r in reversed(replies) if re.match(r"\d+:", r)}
    view = next((r for r, code in views.items() if code.count(edit["old_str"]) == 1), None)
    scripts = [a["script_code"] for place, a in calls if place < at and "script_code" in a]
    if not (view and scripts and (failures := [*filter(shows_failure, replies)])):
        return None
    old = views[view].split("\n")
    new = views[view].replace(edit["old_str"], edit["new_str"]).split("\n")
    changed = [(a.strip(), b.strip()) for a, b in zip(old, new, strict=False) if a != b]
    if len(old) != len(new) or len(changed) != 1:
        return None
    cause = re.search(r"([A-Z][a-z ]+): `", messages[at].content)
    shown = [scripts[-1].split("\n")[-1], *without_suspects(failures[-1]).split("\n")[-2:]]
    question = "\n".join([*(line[:WIDTH] for line in shown), "", view])
    return question, reason(*changed[0], cause[1] if cause else "")


def chats(data: Path) -> Iterator[tuple[str, list[Message]]]:
    for row in load([data]).rows:
        if row.bug_class != "real" and (found := repair(row.messages)):
            said = zip(("system", "user", "assistant"), ("Fix the bug.", *found), strict=True)
            yield row.project, [Message(role=r, content=t, loss=r == "assistant") for r, t in said]


@torch.no_grad()
def score(name: str, adapter: Path, held_out: list[list[Message]]) -> str:
    weights, _ = locate_model(name)
    model = adapted(load_base(weights, quantized=trained_on_nf4(adapter)), adapter).eval()
    chat, losses, greedy = Chat(load_tokenizer(weights), "text"), [], 0
    for messages in held_out:
        [tokens] = chat.sequences(messages)
        ids, length = torch.tensor(tokens.ids[:-1]), len(tokens.turns[0]) - 1
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(input_ids=ids[None, :-1], logits_to_keep=length).logits[0].float()
        losses.append(torch.nn.functional.cross_entropy(logits, ids[-length:], reduction="sum"))
        greedy += torch.equal(logits.argmax(1), ids[-length:])
    chance = mean(float((-loss).exp()) for loss in losses)
    return (
        f"{greedy} of {len(held_out)} right when greedy; {chance:.1%} when sampled; "
        f"loss {mean(map(float, losses)):.1f} an answer"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "validation", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", required=True)
    given, flags = parser.parse_known_args()
    held_out, rows = [messages for _, messages in chats(given.validation)], []
    for project, messages in chats(given.data):
        if project in HELD_OUT:
            held_out.append(messages)
        elif len(messages[1].content) < LONGEST:
            rows.append({"messages": [m.model_dump(include={"role", "content"}) for m in messages]})
    given.folder.mkdir(parents=True, exist_ok=True)
    file, adapter = given.folder / "repairs.jsonl", given.folder / "adapter"
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    command = ["train", file, "--model", given.model, "-o", adapter, *FLAGS, *flags]
    subprocess.run([sys.executable, "-m", "fixloop", *command], check=True)
    print(score(given.model, adapter, held_out))


if __name__ == "__main__":
    main()
