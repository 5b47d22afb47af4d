"""Edits in 10,000 tokens of data that has drills: `python benchmarks/drills.py DATA MODEL`.

Tokens are MODEL's, in its own template. Computed tokens count a prefix once if a step shares it,
with `train`'s default steps and a GPU's threshold for sharing.
"""

import sys
from pathlib import Path

from fixloop.config import TrainSettings
from fixloop.data_gen.teachers.notes import exchanges, kind_of
from fixloop.train.data.mask import open_chat
from fixloop.train.data.prefixes import grow
from fixloop.train.data.rows import load
from fixloop.train.data.schedule import make_schedule
from fixloop.train.data.tokens import tokenize

SETTINGS = TrainSettings(held_out=0)
WORTH = 384
"""The tokens that a shared prefix must save on a GPU: `Device.pass_tokens`."""


def main(data: Path, model: str) -> None:
    rows, chat = load([data]).rows, open_chat(model, SETTINGS)
    mixes = {
        "Trajectories": [row for row in rows if not row.drill],
        "With all drills": rows,
        "With repair drills": [row for row in rows if row.drill in (None, "repair")],
        "Repair drills alone": [row for row in rows if row.drill == "repair"],
    }
    for name, mix in mixes.items():
        pairs = (pair for row in mix for pair in exchanges(row.messages))
        edits = sum(turn.loss and kind_of(turn, reply) == "edit" for turn, reply in pairs)
        schedule = make_schedule(tokenize(mix, chat, sys.maxsize).examples, SETTINGS)
        computed = sum(tree.size for step in schedule.steps for tree in grow(step, WORTH))
        print(
            f"{name}: {edits} edits; {schedule.tokens} tokens stored, "
            f"{10_000 * edits / schedule.tokens:.1f} in 10,000; {computed} computed, "
            f"{10_000 * edits / computed:.1f} in 10,000"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
