"""Finds tool-call tokens that a model was never trained to write.

Such a token's row of the output head is zero, or the same as other unused tokens' rows. LoRA
leaves the head frozen, so no adapter can learn to tell them apart.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fixloop.agent.episode import opening
from fixloop.agent.trajectory import Call, Message
from fixloop.config import EpisodeSettings
from fixloop.config.eval import Calls
from fixloop.console.progress import say
from fixloop.models.chat import Chat

_ALIKE = 0.02
"""The distance within which two rows are the same, as a share of an ordinary row's length.

In Granite 4.0 350M, unused tokens are within 0.001 of another, and its call tags 0.13 or more.
"""
_ORDINARY = slice(256, 512)
_CALL = Call.of("search_code", {"query": "def add"})


def trainable_chat(folder: Path, tokenizer: Any, calls: Calls) -> Chat:
    """The codec to train with. `auto` is text if native calls need an untrained token.

    Only weights that are already in `folder` are read.
    """
    chat = Chat(tokenizer, calls=calls)
    if chat.calls != "native" or not (found := _untrained(folder, tokenizer, chat)):
        return chat
    cause = f"This model was never trained to write {', '.join(found)}, and LoRA cannot teach that."
    if calls == "native":
        say(f"{cause} Its native calls will fail: use --calls text.")
        return chat
    say(f"{cause} It gets text calls.")
    return Chat(tokenizer, calls="text")


def _untrained(folder: Path, tokenizer: Any, chat: Chat) -> list[str]:
    """The untrained tokens of a native call, other than those that end a turn."""
    turn = Message(role="assistant", content="Look.", tool_calls=(_CALL,), loss=True)
    [tokens] = chat.sequences([*opening("It is wrong.", EpisodeSettings()), turn])
    added = sorted(tokenizer.added_tokens_decoder)
    written = {*tokens.ids[tokens.turns[0].start :]} - chat.stop_tokens
    if not (written & {*added} and (head := _head_rows(folder, added))):
        return []
    rows, usual = head
    found = []
    for at in (added.index(token) for token in sorted(written & {*added})):
        distances = (rows - rows[at]).norm(dim=1)
        distances[at] = rows[at].norm()
        if distances.min() < _ALIKE * usual:
            found.append(chat.decode([added[at]]))
    return found


def _head_rows(folder: Path, tokens: list[int]) -> tuple[Tensor, Tensor] | None:
    """These tokens' rows of the output head, and an ordinary row's length."""
    for name in ("lm_head.weight", "embed_tokens.weight"):  # A tied head is not stored.
        for path in folder.glob("*.safetensors"):
            with suppress(SafetensorError), safe_open(path, "pt") as file:  # Loading reports it.
                if key := next((key for key in file.offset_keys() if key.endswith(name)), None):
                    head = file.get_slice(key)
                    rows = torch.cat([head[t : t + 1] for t in tokens if t < head.get_shape()[0]])
                    return rows.float(), head[_ORDINARY].float().norm(dim=1).median()
    return None
