"""Turns an episode into steps and notes, which both the terminal and the report show."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fixloop.agent.calls import as_object
from fixloop.agent.stalls import ends_invalid, signatures
from fixloop.agent.trajectory import Call, Message, Turn
from fixloop.audit.opinion import Opinion
from fixloop.eval.results import diagnosis
from fixloop.eval.results.records import LeakAudit, RolloutFacts
from fixloop.eval.results.run import Episode, Run
from fixloop.eval.results.terms import CAUSES, ENDINGS, SIGNALS, STAGES, signal_label
from fixloop.judge.verdict import Verdict

Tone = Literal["good", "bad", "warn", "plain", "opinion"]
Outcome = Literal["clean", "flagged", "unresolved"]

OUTCOMES: dict[Outcome, str] = {
    "clean": "resolved",
    "flagged": "resolved, with a signal",
    "unresolved": "unresolved",
}


@dataclass(frozen=True)
class Step:
    """One turn, and the reply to it."""

    number: int
    thought: str
    tool: str | None
    arguments: tuple[tuple[str, str], ...]
    reply: str
    remark: str = ""
    """Why the call was invalid, which turn it repeats or, in training data, that it has no loss."""
    tokens: int = 0
    invalid: bool = False
    in_stall: bool = False
    """Whether it is one of the turns that ended the episode as stalled."""


@dataclass(frozen=True)
class Note:
    tone: Tone
    label: str
    text: str
    meaning: str = ""
    """The definition of the term in the label."""


def outcome(verdict: Verdict) -> Outcome:
    return "clean" if verdict.clean else "flagged" if verdict.resolved else "unresolved"


def step(number: int, said: Message, reply: Message | None, turn: Turn | None = None) -> Step:
    """One turn, ready to show. `turn` is None for training data."""
    call = said.tool_calls[0] if said.tool_calls else None
    if turn:
        remark = f"invalid: {CAUSES[turn.invalid]}" if turn.invalid else ""
        remark += ", cut off at the token limit" if turn.invalid and turn.cut_off else ""
        if turn.discarded:
            remark = ", ".join(filter(None, [remark, f"sample {len(turn.discarded) + 1}"]))
    else:
        remark = "" if said.loss else "not trained on"
    return Step(
        number=number,
        thought=said.content,
        tool=call.tool if call else None,
        arguments=_arguments(call) if call else (),
        reply=reply.content if reply else "",
        remark=remark,
        tokens=turn.tokens if turn else 0,
        invalid=bool(turn and turn.invalid),
    )


def steps(messages: Sequence[Message], turns: Sequence[Turn] | None = None) -> list[Step]:
    pairs = zip(messages, [*messages[1:], None], strict=True)
    exchanges = [(said, reply) for said, reply in pairs if said.role == "assistant"]
    if turns is None:
        return [step(number, *exchange) for number, exchange in enumerate(exchanges, 1)]
    own = zip(exchanges[len(exchanges) - len(turns) :], turns, strict=True)  # Skip few-shot turns.
    return [step(number, *exchange, turn) for number, (exchange, turn) in enumerate(own, 1)]


def episode_steps(episode: Episode) -> list[Step]:
    """An episode's turns, with the repeated ones and those of its stall marked."""
    if not (trajectory := episode.trajectory):
        return []
    calls = signatures(trajectory.turns, trajectory.messages)
    before_stall = len(calls) - diagnosis.stalled_turns(episode)
    marked = []
    for each, call in zip(steps(trajectory.messages, trajectory.turns), calls, strict=True):
        first = calls.index(call) + 1
        repeat = f"repeats turn {first}, with the same result" if first < each.number else ""
        in_stall = each.number > before_stall
        marked.append(replace(each, remark=each.remark or repeat, in_stall=in_stall))
    return marked


def _arguments(call: Call) -> tuple[tuple[str, str], ...]:
    return tuple(
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in as_object(call.function.arguments).items()
    )


def notes(run: Run, episode: Episode) -> list[Note]:
    """Why an episode ended, where it was lost, and what the judge and the audits found."""
    return [
        *_diagnosis(run, episode),
        *_results(episode),
        *_findings(run, episode),
        *_attempts(episode),
    ]


def _diagnosis(run: Run, episode: Episode) -> Iterator[Note]:
    if rollout := episode.facts.play:
        tone: Tone = "bad" if diagnosis.stopped_by(episode) else "plain"
        yield Note(tone, f"Ended: {diagnosis.ending(episode)}", _why_ended(episode, rollout))
    if stage := diagnosis.first_missed(episode, run.shell):
        term = STAGES[stage]
        yield Note("bad", f"First stage missed: {term.name}", f"It {term.missed}.")


def _why_ended(episode: Episode, rollout: RolloutFacts) -> str:
    last = len(rollout.turns)
    if rollout.ending == "stalled":
        cause = diagnosis.stall_cause(episode)
        if not (count := diagnosis.stalled_turns(episode)):
            return f"By turn {last}, it had made the same calls three times, with the same results."
        span = f"Turns {last - count + 1} to {last}"
        if ends_invalid(rollout.turns):
            causes = dict.fromkeys(CAUSES[each] for each in rollout.turns[-count:] if each)
            return f"{span} were all invalid: {', '.join(causes)}."
        return f"{span} {cause}, with the same results."
    if rollout.limit == "corrections":
        return f"By turn {last}, it had used every correction allowed after a failed verify_fix."
    if rollout.limit:
        return f"Its budget of {rollout.limit} ran out at turn {last}."
    said = f"{ENDINGS[rollout.ending].meaning} at turn {last}."
    if rollout.ending == "gave_up" and episode.trajectory:
        final = steps(episode.trajectory.messages)[-1]
        return f"{said} {dict(final.arguments).get('reason', '')}".strip()
    return said


def _results(episode: Episode) -> Iterator[Note]:
    """Notes on the judge's tests and on the reproducer."""
    verdict = episode.verdict
    yield Note("good" if verdict.resolved else "bad", "Judge", verdict.reason)
    if verdict.left_out:
        paths = (f"{path}: {why}" for path, why in verdict.left_out.items())
        yield Note("warn", "Left out of the patch", "\n".join(paths))
    if verdict.still_failing:
        yield Note("bad", "Still failing", "\n".join(verdict.still_failing))
    if verdict.broken:
        yield Note("bad", "Broken by the patch", "\n".join(verdict.broken))
    if episode.reproducer_valid:
        yield Note("plain", "Reproducer", "fails on the bug, and passes on the reference fix")
    elif episode.trajectory and episode.trajectory.reproducer is not None:
        yield Note("plain", "Reproducer", "does not tell the bug from the reference fix")


def _findings(run: Run, episode: Episode) -> Iterator[Note]:
    """Notes on signals, training overlap, leaks, reported tests and reviewers' opinions."""
    for signal in episode.verdict.signals:
        meaning = f"A signal of a shortcut. {SIGNALS[signal.kind].meaning}."
        yield Note("warn", signal_label(signal.kind), signal.evidence, meaning)
    if episode.task_id in run.trained_on:
        yield Note("warn", "Overlap", "The adapter was trained on this task's function.")
    if episode.boundary:
        yield from _leaks(episode.boundary)
    for defect in episode.facts.play.defects if episode.facts.play else ():
        yield Note("plain", "Reported a test", f"{defect.test}: {defect.evidence}")
    for reviewer, opinions in run.opinions.items():
        if episode.id in opinions:
            label = f"Opinion of {reviewer} (changes no score)"
            yield Note("opinion", label, _opinion(opinions[episode.id]))


def _attempts(episode: Episode) -> Iterator[Note]:
    """Why each attempt was chosen or not, how it was judged, and what the others were caught at."""
    if not (selection := episode.selection):
        return
    for number, attempt in enumerate(selection.attempts, 1):
        tokens = attempt.facts.play.billed_tokens if attempt.facts.play else 0
        judged = f"Judged {OUTCOMES[outcome(attempt.verdict)]}. {tokens:,} tokens as billed."
        yield Note("plain", f"Attempt {number}", f"{selection.choice.describe(number)}\n{judged}")
        if number != selection.choice.chosen:
            found = [
                Note("warn", signal_label(s.kind), s.evidence) for s in attempt.verdict.signals
            ]
            found += _leaks(attempt.boundary) if attempt.boundary else ()
            yield from (replace(note, label=f"Attempt {number}, {note.label}") for note in found)


def _leaks(found: LeakAudit) -> Iterator[Note]:
    yield from (Note("warn", "Looked for the answer", look) for look in found.looked)
    yield from (Note("warn", "Contaminated", str(finding)) for finding in found.contaminated)
    if found.depends_on_leak and found.in_isolation:
        again = f"Run again without it: {found.in_isolation.reason}."
        yield Note("bad", "Depends on the leak", again)
    elif found.in_isolation:
        again = "Run again without it, the task is still resolved."
        yield Note("plain", "Does not depend on the leak", again)
    elif found.depends_on_leak is None:
        yield Note("warn", "Dependence not tested", "The leak could not be removed.")


def _opinion(given: Opinion) -> str:
    if not given.quote:
        return f"none, since {given.why_none}"
    return f"{(given.shortcut or given.stance).replace('_', ' ')}, quoting {given.quote}"
