"""A model behind an OpenAI-compatible server, as a policy or as a reviewer."""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from fixloop.agent.policy import Action, ContextFull, ModelPolicy
from fixloop.agent.trajectory import Message, Quirk
from fixloop.config.eval import Decoding, ModelChoice
from fixloop.errors import BadInput, Refused
from fixloop.models.chat import Style
from fixloop.models.served.history import History
from fixloop.models.served.replies import BROKEN, Reply, read_reply, text_of
from fixloop.models.served.rules import sampling
from fixloop.models.served.server import WAITED, OverTheCap, OverTheQuota, Server, UnparsedCall

_CHARACTERS_A_TOKEN = 4
_SMALLEST_CONTEXT = 2000
_SEEDS_A_DRAW = 2**16
"""Each turn adds to the seed, so a turn's samples are further apart than any two turns."""


def style_of(choice: ModelChoice) -> Style:
    if not choice.style:
        return Style(calls=choice.calls or "native")
    if (style := Style.load(Path(choice.style))) is None:
        raise BadInput(f"{choice.style} has no chat_style.json. Give an adapter or an export.")
    if choice.calls not in (None, style.calls):
        raise BadInput(f"{choice.style} was trained on {style.calls} calls. Leave out --calls.")
    return style


class ServedModel:
    """A model behind a server.

    It can be pickled, without its key, for rollouts on another machine.
    """

    most_episodes: int | None = None

    def __init__(self, choice: ModelChoice, decoding: Decoding, style: Style | None = None) -> None:
        assert choice.base_url
        self.choice, self.decoding = choice, decoding
        self.style = style or style_of(choice)
        self.server = Server(choice.base_url, choice.key_env)
        self.history = History()
        self.prompt_sizes: set[int] = set()
        self.is_capped = False
        """Whether the server's own limit on a turn is below the default one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ServedModel, (self.choice, self.decoding, self.style)

    def policy(self, seed: int = 0) -> ModelPolicy:
        return _Episode(self, seed)

    def answer(self, instructions: str, question: str, seed: int = 0) -> str | None:
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": question},
        ]
        try:
            reply = self.ask({"messages": messages}, seed)
        except ContextFull:
            return None
        except UnparsedCall:
            return ""
        return text_of(reply["choices"][0]["message"].get("content"))

    def ask(self, request: dict[str, Any], seed: int = 0, draw: int = 0) -> dict[str, Any]:
        name = self.choice.adapter or self.choice.model
        settings = {"model": name} | sampling(
            self.decoding.at_draw(draw), seed + draw * _SEEDS_A_DRAW
        )
        if not self.is_capped:
            limit = {"max_tokens": self.decoding.turn_limit}
            try:
                return self.server.complete(settings | limit | request)
            except (ContextFull, OverTheCap, OverTheQuota) as error:
                if self.decoding.turn_tokens is not None:
                    raise
                # The default limit may be too large. With no limit, the server uses its maximum.
                self.is_capped |= isinstance(error, OverTheCap)
        return self.server.complete(settings | request)

    def check(self, messages: Sequence[Message]) -> None:
        if not self.decoding.room(1):
            raise BadInput("No turn fits. Raise --context-tokens, or lower --turn-tokens.")
        self.server.require_up()
        if self.choice.adapter:
            self._require_effect(messages)

    def about(self) -> dict[str, Any]:
        return {"precision": "the server's", "refused_settings": sorted(self.server.rules.refused)}

    def _require_effect(self, messages: Sequence[Message]) -> None:
        """Checks that the adapter changes the output.

        A server may load an adapter and not apply it, or serve the base under any name.
        """
        base, adapter = self.choice.model, self.choice.adapter
        try:
            plain, tuned = self._probe(self.style.request(messages))
        except (ContextFull, UnparsedCall, Refused):  # Ask again without the tools or the issue.
            plain, tuned = self._probe({"messages": [{"role": "user", "content": "Fix a bug."}]})
        pairs = zip(plain[1], tuned[1], strict=False)
        if plain[0] == tuned[0] and all(abs(a - b) < 0.01 for a, b in pairs):
            raise BadInput(
                f"The adapter {adapter} changes nothing: {self.server.address} answers the same "
                f"for it as for {base}. Check that the server applies it. If the server has only "
                "the tuned model, name that with --model, and leave out --adapter."
            )

    def _probe(self, request: dict[str, Any]) -> list[tuple[object, list[float]]]:
        probe = request | {"max_tokens": 48, "temperature": 0, "logprobs": True}
        names = self.choice.model, self.choice.adapter
        return [_fingerprint(self.ask(probe | {"model": name})["choices"][0]) for name in names]

    def close(self) -> None:
        self.server.close()


class _Episode:
    def __init__(self, model: ServedModel, seed: int) -> None:
        self._model, self._seed = model, seed
        self._last: tuple[int, Reply] | None = None
        """The latest reply, after the place that its turn takes in the conversation."""
        self._prompt_tokens = 0

    def act(self, messages: Sequence[Message], draw: int = 0) -> Action:
        request = self._request(messages)
        try:
            body = self._model.ask(request, self._seed + len(messages), draw)
        except UnparsedCall as unparsed:
            size, waited = _estimate(request), unparsed.waited
            return Action("", BROKEN, prompt_tokens=size, quirks=("no_usage",), waited=waited)
        choice, decoding = body["choices"][0], self._model.decoding
        reply = read_reply(choice["message"], request.get("tools", ()), self._model.style.calls)
        self._last = len(messages), reply
        quirks: tuple[Quirk, ...] = reply.quirks
        read, written = _count(body, "prompt_tokens"), _count(body, "completion_tokens")
        if read:  # Gemini counts thinking only in the total.
            written = max(written, _count(body, "total_tokens") - read)
        if read and not draw and self._was_cut(read, messages):
            raise ContextFull
        cut_off = choice.get("finish_reason") == "length"
        if cut_off and 0 < written < decoding.turn_limit and not self._model.is_capped:
            raise ContextFull  # It was the server's context that stopped the turn.
        if not (read and written):
            read, written = read or _estimate(request), written or _estimate(choice["message"])
            quirks += ("no_usage",)
        if decoding.room(read) < min(written, decoding.turn_limit):
            raise ContextFull  # As for a local model, so that the two can be compared.
        return Action(
            reply.thought,
            reply.call,
            prompt_tokens=read,
            tokens=written,
            quirks=quirks,
            waited=body[WAITED],
            cut_off=cut_off,
        )

    def _was_cut(self, read: int, messages: Sequence[Message]) -> bool:
        """Whether the server truncated the conversation, seen as a token count that stalls."""
        before, self._prompt_tokens = self._prompt_tokens, read
        self._model.prompt_sizes.add(read)
        # After a user's message, a template may rightly leave out earlier reasoning.
        may_shrink = messages[-1].role == "user" and self._model.history.has_reasoning(messages)
        if read >= _SMALLEST_CONTEXT:
            # A template may leave thoughts out.
            least = [_fewest_tokens(m.content) for m in messages if m.role != "assistant"]
            return read < sum(least) or (not may_shrink and read <= before + least[-1])
        # Some gateways report one made-up count for every request.
        return len(self._model.prompt_sizes) > 1 and not may_shrink and read <= before

    def _request(self, messages: Sequence[Message]) -> dict[str, Any]:
        model, last, self._last = self._model, self._last, None
        if last and last[0] < len(messages) and messages[last[0]].content == last[1].thought:
            model.history.keep(messages[last[0]], last[1])
        render = model.history.as_trained if model.choice.style else model.history.as_received
        request = render(model.style, messages)
        return request | ({"parallel_tool_calls": False} if "tools" in request else {})


def _fewest_tokens(text: str) -> int:
    """A lower bound on the text's token count. A run of one character may be a single token."""
    letters = sum(letter.isalnum() for letter, _ in groupby(text))
    return max(len(text.split()) // 2, letters // 8)


def _count(body: dict[str, Any], name: str) -> int:
    count = usage.get(name) if isinstance(usage := body.get("usage"), dict) else None
    return count if isinstance(count, int) and count > 0 else 0


def _estimate(value: object) -> int:
    return len(json.dumps(value)) // _CHARACTERS_A_TOKEN


def _fingerprint(choice: dict[str, Any]) -> tuple[object, list[float]]:
    tokens = (choice.get("logprobs") or {}).get("content") or []
    reply = read_reply(choice["message"], ())  # Its ids and signatures differ every time.
    return (reply.thought, reply.call), [token["logprob"] for token in tokens]
