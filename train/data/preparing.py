"""Turns rows into a schedule of training steps, and counts what was kept."""

from collections.abc import Sequence

from fixloop.agent.trajectory import Demonstration
from fixloop.config import TrainSettings
from fixloop.errors import BadInput
from fixloop.models.chat import Chat
from fixloop.storage.store import Record
from fixloop.train.data.schedule import Schedule, make_schedule
from fixloop.train.data.tokens import tokenize
from fixloop.train.rl.pairs import tokenize_pairs


class Counts(Record):
    trajectories: int
    """How many trajectories, or DPO's pairs, are trained on: not held out, and not dropped."""
    held_out: int
    too_long: int
    split: int
    lost_turns: int
    tokens: int
    loss_tokens: int
    longest: int
    steps: int
    context: int | None = None
    """The model's context length, if it (and not `max_tokens`) caused turns to be dropped."""

    def describe_data(self, unit: str = "trajectories") -> str:
        apart = {
            "more held out": self.held_out,
            "too long and dropped": self.too_long,
            "split at a turn": self.split,
            "turns lost": self.lost_turns,
        }
        notes = ", ".join(f"{count:,} {what}" for what, count in apart.items() if count)
        if self.context:
            notes += f": the model's context is {self.context:,} tokens"
        return (
            f"{self.trajectories:,} {unit}{f' ({notes})' if notes else ''}, "
            f"{self.tokens:,} tokens, {self.loss_tokens:,} with loss, the longest {self.longest:,}"
        )


def prepare(
    rows: Sequence[Demonstration], chat: Chat, settings: TrainSettings, context: int
) -> tuple[Schedule, Counts]:
    limit = min(settings.max_tokens, context)
    if settings.method == "dpo":
        found = tokenize_pairs(rows, chat, limit)
    else:
        found = tokenize(rows, chat, limit, settings.too_long)
    if not found.examples:
        remedy = "Raise --max-tokens."
        if limit == context:
            split = " or --too-long split" if settings.too_long == "drop" else ""
            remedy = f"That is the model's context: use a model with a longer one{split}."
        raise BadInput(
            f"There is nothing to train on: {found.too_long} of {len(rows)} trajectories are "
            f"longer than {limit} tokens. {remedy}"
            if found.too_long
            else "There is nothing to train on: the data has no turn with loss."
        )
    schedule = make_schedule(found.examples, settings)
    return schedule, Counts(
        trajectories=len({example.trajectory for example in schedule.examples}),
        held_out=len({example.trajectory for example in schedule.held_out}),
        too_long=found.too_long,
        split=found.split,
        lost_turns=found.lost_turns,
        tokens=sum(len(example.ids) for example in schedule.examples),
        loss_tokens=sum(example.loss_tokens for example in schedule.examples),
        longest=schedule.longest,
        steps=len(schedule.steps),
        context=context if found.lost_turns and limit == context else None,
    )
