"""Samples a turn again if it would only repeat an earlier one, which is how most stalls begin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from fixloop.agent.policy import Action, ContextFull, ModelPolicy
from fixloop.agent.stalls import EDITED
from fixloop.agent.tools.create_reproducer import CREATE_REPRODUCER, shows_failure
from fixloop.agent.tools.edit_file_replace import EDIT_FILE_REPLACE
from fixloop.agent.tools.toolsets import TOOLS
from fixloop.agent.trajectory import Call, Message


@dataclass
class ResamplingPolicy:
    policy: ModelPolicy
    left: int
    """How many more samples the episode may discard."""

    def act(self, messages: Sequence[Message]) -> Action | None:
        """The first sample that is not futile or, once none may be discarded, the last."""
        action = self.policy.act(messages)
        while self.left and action and is_futile(messages, action):
            self.left -= 1
            discarded = (*action.discarded, action.tokens)
            try:
                again = self.policy.act(messages, len(discarded))
            except ContextFull:  # A longer sample does not fit, and this one did.
                break
            action = again and replace(
                again, discarded=discarded, waited=action.waited + again.waited
            )
        return action


def is_futile(messages: Sequence[Message], action: Action) -> bool:
    """Whether the turn can show nothing new, going by the messages alone.

    It is futile to replace a text with itself, to repeat an edit or a script that did not fail, or
    to repeat any other turn before a new edit or check. A new malformed turn is not futile, and so
    counts as invalid.
    """
    ours = _key(action.thought, [action.call] if isinstance(action.call, Call) else [])
    if isinstance(action.call, Call) and action.call.tool == EDIT_FILE_REPLACE.name:
        given = action.call.arguments
        if "old_str" in given and given["old_str"] == given.get("new_str"):
            return True
    recent: list[object] = []
    lasting: list[object] = []
    for turn, reply in pairwise(messages):
        if turn.role != "assistant":
            continue
        key = _key(turn.content, turn.tool_calls)
        is_edit = EDITED.match(reply.content)
        if is_edit or (key not in recent and _is_check(turn, reply)):
            recent = []
        recent.append(key)
        is_script = any(call.tool == CREATE_REPRODUCER.name for call in turn.tool_calls)
        if is_edit or (is_script and not shows_failure(reply.content)):
            lasting.append(key)
    return ours in recent or ours in lasting


def _key(text: str, calls: Sequence[Call]) -> object:
    """What makes two turns the same: their calls or, if none could be read, their text."""
    return [(call.tool, call.arguments) for call in calls] or text


def _is_check(turn: Message, reply: Message) -> bool:
    """Whether the turn reproduced or verified, after which a refused call may be allowed."""
    kinds = {TOOLS[call.tool].kind for call in turn.tool_calls if call.tool in TOOLS}
    return not (kinds.isdisjoint({"reproduce", "verify"}) or reply.content.startswith("Error: "))
