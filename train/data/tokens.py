"""Trajectories to token ids and labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fixloop.agent.tools.toolsets import offered
from fixloop.agent.trajectory import Demonstration, Message
from fixloop.config.train import TooLong
from fixloop.errors import BadInput
from fixloop.models.chat import Chat, Tokens
from fixloop.models.chat.style import is_unreadable

IGNORED = -100


@dataclass(frozen=True)
class Example:
    """One training sequence: token ids and labels."""

    task: str
    trajectory: int
    """Which trajectory it is from.

    One gives several examples if the template rewrites old turns.
    """
    ids: list[int]
    labels: list[int]

    @property
    def loss_tokens(self) -> int:
        return sum(label != IGNORED for label in self.labels[1:])


@dataclass
class Tokenized:
    examples: list[Example] = field(default_factory=list)
    too_long: int = 0
    """Trajectories that were dropped whole."""
    split: int = 0
    """Trajectories of which only the turns that fit were kept."""
    lost_turns: int = 0
    """Good turns that are not trained on, in dropped and split trajectories together."""


def tokenize(
    rows: Iterable[Demonstration],
    chat: Chat,
    max_tokens: int,
    too_long: TooLong = "drop",
) -> Tokenized:
    """Tokenizes rows. No turn is truncated, or trained on with less context than in evaluation."""
    found = Tokenized()
    for number, row in enumerate(rows):
        kept, lost_turns = fitting(sequences(row, chat), max_tokens, too_long)
        found.split += bool(lost_turns and kept)
        found.too_long += bool(lost_turns and not kept)
        found.lost_turns += lost_turns
        for tokens in kept:
            pairs = zip(tokens.ids, tokens.loss, strict=True)
            labels = [token if loss else IGNORED for token, loss in pairs]
            found.examples.append(Example(row.task_id, number, tokens.ids, labels))
    return found


def sequences(row: Demonstration, chat: Chat) -> list[Tokens]:
    try:
        if row.source != "user":
            # Our own rows get today's schemas from their system prompt, as in evaluation.
            return chat.sequences(row.messages)
        return _user_sequences(row.messages, chat.with_tools(row.tools) if row.tools else chat)
    except BadInput as error:
        raise BadInput(f"{row.task_id}: {error}") from error


def _user_sequences(messages: Sequence[Message], chat: Chat) -> list[Tokens]:
    """The sequences of a user's row, in which a loss flag changes the mask and no token.

    In fixloop's own episodes, a turn with neither call nor loss is a failed call, and the reply to
    it is rendered as an error. Elsewhere it is a plain answer.
    """
    if offered(messages[0].content)[1]:
        return chat.sequences(messages)
    shown = [m.model_copy(update={"loss": True}) if is_unreadable(m) else m for m in messages]
    wanted = (given.loss for given, message in zip(messages, shown, strict=True) if message.loss)
    found = []
    for tokens in chat.sequences(shown):
        if turns := [turn for turn in tokens.turns if next(wanted)]:
            found.append(Tokens(tokens.ids[: turns[-1].stop], turns))
    return found


def fitting(whole: list[Tokens], max_tokens: int, too_long: TooLong) -> tuple[list[Tokens], int]:
    """Returns a trajectory's sequences that fit `max_tokens`, and how many good turns are lost."""
    kept = [part for tokens in whole if (part := _within(tokens, max_tokens))]
    if kept != whole and too_long == "drop":
        kept = []
    return kept, sum(len(t.turns) for t in whole) - sum(len(t.turns) for t in kept)


def _within(tokens: Tokens, max_tokens: int) -> Tokens | None:
    turns = [turn for turn in tokens.turns if turn.stop <= max_tokens]
    return Tokens(tokens.ids[: turns[-1].stop], turns) if turns else None
