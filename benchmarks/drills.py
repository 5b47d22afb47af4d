"""Edits in 10,000 tokens of a data folder that has drills: `python benchmarks/drills.py DATA`."""

import sys
from pathlib import Path

from fixloop.agent.trajectory import DEMONSTRATIONS, Demonstration
from fixloop.data_gen.dataset.selection import token_counter
from fixloop.data_gen.teachers.notes import exchanges, kind_of
from fixloop.storage.store import read_records


def main(data: Path) -> None:
    rows = list(read_records(data / DEMONSTRATIONS, Demonstration))
    mixes = {
        "Trajectories": [row for row in rows if not row.drill],
        "With all drills": rows,
        "With repair drills": [row for row in rows if row.drill in (None, "repair")],
        "Repair drills alone": [row for row in rows if row.drill == "repair"],
    }
    for name, mix in mixes.items():
        pairs = (pair for row in mix for pair in exchanges(row.messages))
        edits = sum(turn.loss and kind_of(turn, reply) == "edit" for turn, reply in pairs)
        tokens = sum(token_counter(None)(row.messages) for row in mix)
        print(f"{name}: {edits} edits, {tokens} tokens, {10_000 * edits / tokens:.1f} in 10,000")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
