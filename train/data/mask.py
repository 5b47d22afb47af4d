"""`show --tokens`: shows a trajectory's tokens and its loss mask."""

from collections.abc import Iterator
from itertools import groupby

from fixloop.agent.trajectory import Demonstration
from fixloop.config import TrainSettings
from fixloop.console.escaping import harmless
from fixloop.models.chat import Chat, Tokens
from fixloop.models.identity import locate_settings
from fixloop.storage.store import Record
from fixloop.train.data.tokens import fitting, sequences

_OPEN, _CLOSE = "⟦", "⟧"


class Span(Record):
    text: str
    ids: list[int]
    loss: bool


class Mask(Record):
    calls: str
    sequences: list[list[Span]]
    """The training sequences with their loss mask, exactly as `train` gets them."""
    lost_turns: int
    """Good turns that are left out, as the trajectory is too long."""
    longest: int
    """The token count of the whole trajectory."""

    def lines(self) -> Iterator[tuple[str, str]]:
        """Yields each line with its style.

        Brackets mark the loss mask, so it shows without colour.
        """
        for number, spans in enumerate(self.sequences, 1):
            total = sum(len(span.ids) for span in spans)
            learned = sum(len(span.ids) for span in spans if span.loss)
            yield (
                "heading",
                (
                    f"Sequence {number} of {len(self.sequences)}, with {self.calls} calls: "
                    f"{total:,} tokens, {learned:,} with loss, shown {_OPEN}so{_CLOSE}."
                ),
            )
            marked = (f"{_OPEN}{s.text}{_CLOSE}" if s.loss else s.text for s in spans)
            yield "", harmless("".join(marked))
        if self.lost_turns:
            yield (
                "warn",
                (
                    f"Too long: {self.lost_turns} of its good turns would not be trained on. "
                    f"To keep all, set max_tokens = {self.longest}."
                ),
            )
        elif not self.sequences:
            yield "warn", "No turn of this trajectory carries loss."


def open_chat(model: str, settings: TrainSettings) -> Chat:
    """Opens a model's tokenizer and chat template. No weights are downloaded."""
    folder = locate_settings(model)
    from fixloop.models.local.loading import load_tokenizer
    from fixloop.models.local.untrained import trainable_chat

    return trainable_chat(folder, load_tokenizer(folder), settings.calls)


def show_tokens(row: Demonstration, chat: Chat, settings: TrainSettings) -> Mask:
    whole = sequences(row, chat)
    kept, lost_turns = fitting(whole, settings.max_tokens, settings.too_long)
    return Mask(
        calls=chat.calls,
        sequences=[list(_spans(tokens, chat)) for tokens in kept],
        lost_turns=lost_turns,
        longest=max((len(tokens.ids) for tokens in whole), default=0),
    )


def _spans(tokens: Tokens, chat: Chat) -> Iterator[Span]:
    for loss, run in groupby(zip(tokens.ids, tokens.loss, strict=True), lambda pair: pair[1]):
        ids = [token for token, _ in run]
        yield Span(text=chat.decode(ids), ids=ids, loss=loss)
