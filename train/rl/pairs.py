"""Preference pairs for DPO: two single turns after one prefix, where the agent went wrong."""

from collections.abc import Iterator, Sequence

from fixloop.agent.stalls import is_repeat
from fixloop.agent.trajectory import Demonstration, Message, Preference
from fixloop.errors import NoPairs
from fixloop.models.chat import Chat
from fixloop.train.data.tokens import IGNORED, Example, Tokenized, sequences


def pairs_of(row: Demonstration) -> list[Preference]:
    """The pairs of a row: at its takeover, and wherever a stall could begin."""
    # A drill's earlier turns have no loss because they are context, not because they are wrong.
    return [] if row.drill else [*row.preferences, *_against_repeats(row.messages)]


def _against_repeats(messages: Sequence[Message]) -> Iterator[Preference]:
    """After each call that failed or was a repeat: the good turn that came, over that call again.

    Such a call changed nothing, so making it again is certainly wrong, and is how a stall begins.
    """
    for at in range(2, len(messages)):
        turn, reply, after = messages[at - 2 : at + 1]
        if turn.role != "assistant" or after.role != "assistant":
            continue
        is_corrected = after.loss and not turn.loss and after.tool_calls != turn.tool_calls
        if is_corrected and (reply.content.startswith("Error: ") or is_repeat(messages[:at])):
            yield Preference(at=at, chosen=after, rejected=turn)


def tokenize_pairs(rows: Sequence[Demonstration], chat: Chat, max_tokens: int) -> Tokenized:
    """Two examples for each pair, the chosen first. A pair that is too long is dropped whole."""
    found = Tokenized()
    pairs = [(row, pair) for row in rows for pair in pairs_of(row)]
    if not pairs:
        raise NoPairs(
            "There is nothing to train on: DPO needs turns at which the agent went wrong, and the "
            "data has none. Make it with `fixloop generate --correct`."
        )
    for number, (row, pair) in enumerate(pairs):
        sides = [_example(row, number, pair.at, t, chat) for t in (pair.chosen, pair.rejected)]
        if max(len(side.ids) for side in sides) <= max_tokens:
            found.examples += sides
        else:
            found.too_long += 1
            found.lost_turns += 1
    if not found.examples:
        raise NoPairs(
            f"There is nothing to train on: all {len(pairs)} pairs are longer than {max_tokens} "
            "tokens. Raise --max-tokens, if the model's context allows."
        )
    return found


def _example(row: Demonstration, number: int, at: int, turn: Message, chat: Chat) -> Example:
    messages = (*row.messages[:at], turn.model_copy(update={"loss": True}))
    tokens = sequences(row.model_copy(update={"messages": messages}), chat)[-1]
    start = tokens.turns[-1].start
    return Example(row.task_id, number, tokens.ids, [IGNORED] * start + tokens.ids[start:])
