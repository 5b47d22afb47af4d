"""Messages to tokens and tokens to calls, for training, evaluation and servers alike."""

from fixloop.models.chat.codec import Chat, Tokens
from fixloop.models.chat.style import CALL_INSTRUCTION, Style, Tools

__all__ = ["CALL_INSTRUCTION", "Chat", "Style", "Tokens", "Tools"]
