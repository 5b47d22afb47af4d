"""Messages to tokens and tokens to calls, for training, evaluation and servers alike."""

from fixloop.config.eval import Calls
from fixloop.models.chat.codec import Chat, Tokens
from fixloop.models.chat.style import CALL_INSTRUCTION, Style, Tools

__all__ = ["CALL_INSTRUCTION", "Calls", "Chat", "Style", "Tokens", "Tools"]
