"""Chat requests to an OpenAI-compatible server, with retries and error classification."""

import json
import random
import re
import threading
import time
from contextlib import suppress
from typing import Any

from fixloop.agent.policy import TIME_BUDGET, ContextFull
from fixloop.console.escaping import printable
from fixloop.errors import BadInput, OutOfReach, Refused
from fixloop.models.served.rules import NEUTRAL, Rules
from fixloop.models.served.transport import Transport

SECONDS = 600.0
"""The deadline of a request, unless its episode has a time budget."""
WAITS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
"""Seconds before each retry. Together they outlast a per-minute rate limit."""
WAITED = "fixloop_waited"
"""The field added to a reply: the seconds lost to failed tries and in the server's queue."""
_TRIES_IF_DOWN = 3
_LONGEST_WAIT = 120
_LISTING_SECONDS = 30
_PROBE = {"messages": [{"role": "user", "content": "Say OK."}], "max_tokens": 16}
_BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
"""Values of `finish_reason` for a turn that the server, not the model, ended."""

# Each server words these differently.
_OVERFLOW = re.compile(
    r"(?i)context[ _-]?(length|size|window)|maximum model length|max_new_tokens` must be"
    r"|(prompt|input|request|message)s?\b.{0,40}too (long|large)|too many (input )?tokens"
    r"|input token count.{0,30}exceeds"
)
_BODY_SIZE = re.compile(r"(?i)(entity|body|payload).{0,20}too (long|large)")
_IN_TOKENS = re.compile(r"(?i)token|context")
# OpenAI sends this, in place of a turn, when reasoning uses up the turn's token limit.
_ALL_REASONING = "max_tokens or model output limit was reached"
# llama-server's slots share one cache. When it fills, every request under way gets this.
_CROWDED = "Context size has been exceeded"
_UNPARSED = re.compile(
    r"(?i)tool_use_failed|(failed to parse|error parsing) (tool call|input at pos)"
    r"|output that does not match the expected"
)
_ACCOUNT_LIMIT = re.compile(r"(?i)rate[ _-]?limit|tokens per (min|hour|day)")
_NO_TOOLS = re.compile(r"(?i)enable-auto-tool-choice|--jinja|does not support tools")
_NO_TOOLS_WITH_REASONING = "Function tools with reasoning_effort are not supported"
_OVER_THE_CAP = re.compile(
    r"(?i)max_(completion_|output_)?tokens.{0,60}"
    r"(too (large|high)|less than|at most|exceed|range|> ?\d|<=)"
)
_NOT_RULES = _OVERFLOW, _UNPARSED, _OVER_THE_CAP
"""Errors that may name a setting, and do not refuse it."""


class UnparsedCall(Exception):
    """The server could not read the model's call, and sent an error in place of the turn."""

    waited = 0.0


class OverTheCap(BadInput):
    """The request's `max_tokens` is more than the server lets this model write."""


class OverTheQuota(Refused):
    """One request, with its `max_tokens`, is more than the account may send in a minute."""


class _Failure(Exception):
    """A request failed, and it is not yet known whether other requests would."""


class _Rejected(_Failure):
    """A 4xx status or a content filter. Retrying will not help."""

    remedy = "Check --model and --base-url."
    is_invalid = False
    """Whether the server found fault with the request's content."""


class _Transient(_Failure):
    wait: float | None = None
    is_limit = False


class Server:
    def __init__(self, base_url: str, key_variable: str | None) -> None:
        self._transport = Transport(base_url, key_variable)
        self.address = self._transport.address
        self.rules = Rules()
        self._is_up = False
        self._closed = threading.Event()
        self._silent = f"No answer from {self.address}. Is its server running?"

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        """Sends a chat request, and returns a reply that has a message.

        Raises ContextFull or UnparsedCall for what the model did, Refused if the server fails on
        this request alone, and OutOfReach or BadInput if it fails on any.
        """
        tries, started, is_last = 0, time.monotonic(), False
        while True:
            waited = time.monotonic() - started
            try:
                reply = self._post(request)
            except UnparsedCall as unparsed:
                unparsed.waited = waited
                raise
            except _Failure as failure:
                tries += 1
                if is_last:
                    raise Refused(str(failure)) from None
                if (wait := self._wait(failure, tries)) is not None:
                    self._closed.wait(wait)
                    continue
                self._require_answers(request, failure)
                is_last = True  # The server may have come back just now.
            else:
                self._is_up = True
                queued = _queued(reply, time.monotonic() - started - waited)
                return reply | {WAITED: waited + queued}

    def require_up(self) -> None:
        """Checks that the server is up, at no token cost.

        Any answer will do, since not every server lists its models.
        """
        for wait in (0, *WAITS[: _TRIES_IF_DOWN - 1]):
            time.sleep(wait)
            with suppress(ConnectionError, TimeoutError):
                self._transport.send("models", None, _LISTING_SECONDS)
                return
        raise OutOfReach(self._silent)

    def close(self) -> None:
        """Stops retries. Episodes that are still running end at their next request."""
        self._closed.set()

    def _wait(self, failure: _Failure, tries: int) -> float | None:
        """The seconds until the next try, or None if the failure is a lasting one."""
        if not isinstance(failure, _Transient) or tries > len(WAITS):
            return None
        # Otherwise each episode would wait a minute for a server that is down.
        if tries >= _TRIES_IF_DOWN and not (self._is_up or failure.is_limit):
            return None
        if failure.wait is not None:
            return min(failure.wait, _LONGEST_WAIT)
        return WAITS[tries - 1] * random.uniform(1, 1.25)

    def _require_answers(self, request: dict[str, Any], failure: _Failure) -> None:
        """Probes with the same settings and a short, harmless prompt, to see if any works."""
        if isinstance(failure, _Transient) and failure.is_limit:
            raise OutOfReach(str(failure)) from None  # A limit is the account's, not the task's.
        try:
            with suppress(ContextFull, UnparsedCall):
                self._post(request | _PROBE)
        except _Failure as general:
            if isinstance(general, _Rejected) and general.is_invalid and NEUTRAL.keys() & request:
                # A gateway may refuse a setting that it does not know, and not say which.
                plain = {key: value for key, value in request.items() if key not in NEUTRAL}
                self._require_answers(plain, failure)
                self.rules.refused |= NEUTRAL.keys() & request
                return
            self._is_up = False
            if isinstance(general, _Rejected):
                raise BadInput(f"{failure}\n{general.remedy}") from None
            raise OutOfReach(str(failure)) from None

    def _post(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._closed.is_set():
            raise OutOfReach("The model has been closed.")
        sent = self.rules.apply(request)
        # The whole budget, not what is left of it: every episode that runs out of time does so
        # in mid-turn, and must still be scored.
        seconds = TIME_BUDGET.get() or SECONDS
        try:
            response = self._transport.send("chat/completions", sent, seconds)
        except TimeoutError:
            raise _Failure(
                f"{self.address} did not finish an answer in {seconds:g} s. If it is only slow, "
                "lower --batch or raise --max-seconds."
            ) from None
        except ConnectionError as error:
            raise _Transient(f"{self._silent} {error}".strip()) from None
        status, said = response.status_code, response.text
        if response.is_success:
            return self._read(said)
        if _ALL_REASONING in said:
            usage = {"completion_tokens": request.get("max_tokens")}
            return {"choices": [{"message": {}, "finish_reason": "length"}], "usage": usage}
        if status in (400, 422) and not any(e.search(said) for e in _NOT_RULES):
            self.rules.learn(said, sent)
            if self.rules.apply(request) != sent:
                return self._post(request)
        raise self._failure(status, said, response.headers.get("retry-after"))

    def _read(self, body: str) -> dict[str, Any]:
        try:
            reply = json.loads(self._transport.without_key(body))
        except (ValueError, RecursionError):
            if not body.strip() or body.lstrip().startswith("{"):
                raise _Transient(f"{self.address} broke off its answer.") from None
            reply = None
        # Gateways pass an error on with status 200: beside the choices, or inside one.
        match reply:
            case {"error": error} if error:
                raise self._failure(502, json.dumps(error), None)
            case {"choices": [{"error": error}, *_]} if error:
                raise self._failure(502, json.dumps(error), None)
            # Gemini puts its own reason after the standard one.
            case {"choices": [{"finish_reason": str(why)}, *_]} if "content_filter" in why:
                raise _Rejected(f"{self.address} withheld its answer: {why}")
            case {"choices": [{"finish_reason": str(why)}, *_]} if "MALFORMED_FUNC" in why.upper():
                raise UnparsedCall
            case {"choices": [{"finish_reason": reason}, *_]} if reason in _BROKEN_OFF:
                raise _Transient(f"{self.address} broke off its answer: {reason}")
            case {"choices": [{"message": dict()}, *_]}:
                return dict(reply)
            case {"choices": _}:
                raise _Transient(f"{self.address} sent an answer with no message.")
        foreign = f"{self.address} does not answer as an OpenAI-compatible server does."
        if self._is_up:  # A proxy's own page, say.
            raise _Transient(foreign)
        raise BadInput(f"{foreign} Check --base-url: it usually ends in /v1.")

    def _failure(self, status: int, said: str, retry_after: str | None) -> Exception:
        if status != 429 and _UNPARSED.search(said):
            return UnparsedCall()
        shown = " ".join(printable(self._transport.without_secrets(said)).split())
        message = f"{self.address} answered with {status}: {shown[:300]}"
        if _CROWDED in said:
            return _Transient(f"{message}\nLower --batch, or give the server more context (-c).")
        if status == 413 and _ACCOUNT_LIMIT.search(said):  # It is not the model's context.
            return OverTheQuota(message)
        if (status == 413 or _BODY_SIZE.search(said)) and not _IN_TOKENS.search(said):
            return _Rejected(f"{message}\nRaise the server's or its proxy's limit on body size.")
        if status == 413 or (status != 429 and _OVERFLOW.search(said)):
            return ContextFull()
        if status in (400, 422) and _OVER_THE_CAP.search(said):
            return OverTheCap(f"{message}\nLower --turn-tokens.")
        if _NO_TOOLS.search(said):
            return BadInput(f"{message}\nTurn on the server's tool calls, or pass --calls text.")
        if _NO_TOOLS_WITH_REASONING in said:
            return BadInput(f"{message}\nPass --calls text, which keeps the model's reasoning on.")
        if status == 402 or "insufficient_quota" in said:
            return OutOfReach(message)
        if status in (408, 409, 429) or status >= 500:
            fault = _Transient(message)
            fault.is_limit = status == 429
            if retry_after and re.fullmatch(r"\d+(\.\d+)?", retry_after):
                fault.wait = float(retry_after)
            return fault
        rejected = _Rejected(message)
        rejected.is_invalid = status in (400, 422)
        if status in (401, 403):
            variable = self._transport.key_variable
            unnamed = "No key was sent. Name its variable with --key-env, or a policy's key_env."
            rejected.remedy = f"Set {variable}." if variable else unnamed
        return rejected


def _queued(reply: dict[str, Any], seconds: float) -> float:
    """How many of a request's `seconds` it spent in a queue, or 0 if the server does not say."""
    match reply:
        case {"metrics": {"queue_time_ms": float(waiting) | int(waiting)}}:  # vLLM
            queued = waiting / 1000
        case {"timings": {"prompt_ms": float(read), "predicted_ms": float(written)}}:  # llama.cpp
            queued = seconds - (read + written) / 1000
        case _:
            return 0
    return min(queued, seconds) if queued > 0 else 0
