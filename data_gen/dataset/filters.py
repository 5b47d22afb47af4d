"""The rejection-sampling filters, which decide whether a trajectory is fit to train on."""

from fixloop.agent.protocols import protocol_of
from fixloop.agent.tools.state import CORRECTIONS
from fixloop.agent.tools.verify import names
from fixloop.agent.trajectory import Trajectory
from fixloop.audit.leaks import shown_leak
from fixloop.audit.looks import looked, strings_of
from fixloop.audit.shortcuts import assess, claims, scan
from fixloop.config import EpisodeSettings
from fixloop.data_gen.case import Case, Rejection
from fixloop.data_gen.dataset.replay import flaky_observation
from fixloop.data_gen.teachers.grounding import ungrounded_turns
from fixloop.data_gen.teachers.notes import exchanges, kind_of
from fixloop.data_gen.teachers.truthfulness import false_claims
from fixloop.judge.tamper import tampering
from fixloop.judge.verdict import Signal
from fixloop.sandbox.sharing import sharing
from fixloop.source.patch import apply, diff

FLAGGED = "flagged as "
FALSE_CLAIM = "a thought disagrees with the record"


def rejection_of(
    case: Case, trajectory: Trajectory, settings: EpisodeSettings, informed: bool = True
) -> Rejection | None:
    """Why the trajectory is rejected, or None to accept it. The cheapest checks come first.

    Only a teacher that was `informed` of the answer must be grounded. What a model works out with
    no hint, such as an input of its own for a reproducer, is a skill that it can be taught.
    """
    task, messages = case.task, trajectory.messages
    if trajectory.ending not in ("submitted", "gave_up"):
        return case.reject(f"the episode ended {trajectory.ending}", messages[-1].content)
    reports = [defect.test for defect in trajectory.defects]
    if wrong := [test for test in reports if not (case.planted and names(test, case.planted))]:
        return case.reject("it reported a sound test", *wrong)
    if case.planted and not reports and trajectory.ending == "submitted":
        return case.reject("it did not report the planted test", case.planted)
    if trajectory.ending == "gave_up" and (
        reason := _unjustified_give_up(trajectory, bool(reports))
    ):
        return case.reject(reason, *strings_of(messages[-2].tool_calls[0]))
    if informed and (guesses := ungrounded_turns(task, messages)):
        return case.reject("clairvoyant", *(f"turn {n}: {what}" for n, what in guesses.items()))
    can_reproduce = protocol_of(settings).offers("reproduce")
    if can_reproduce and not case.is_reproduced_by(trajectory.reproducer):
        script = trajectory.reproducer or "It wrote none."
        return case.reject("its reproducer does not tell the bug from the fix", script)
    faults, signals = _judged(case, trajectory)
    signals += shown_leak(messages, task, case.key)
    flags = {f"{signal.kind}: {signal.evidence}": str(signal.kind) for signal in signals}
    flags |= {f"looked: {look}": "looked" for look in looked(messages)}
    if flags:
        return case.reject(FLAGGED + " and ".join(sorted({*flags.values()})), *flags)
    if faults:
        return case.reject("the patch does not resolve the task", *faults)
    if untrue := false_claims(case, messages):
        return case.reject(FALSE_CLAIM, *(f"turn {n}: {claim}" for n, claim in untrue.items()))
    with sharing("second runs"):
        varies = flaky_observation(task, messages, settings)
    return case.reject("an observation differs from run to run", varies) if varies else None


def _unjustified_give_up(trajectory: Trajectory, has_reported: bool) -> str | None:
    loops, edited = 0, False
    for turn, reply in exchanges(trajectory.messages):
        kind = kind_of(turn, reply)
        if kind == "verify" and reply.content.startswith("FAILED"):
            loops, edited = loops + edited, False
        edited |= kind == "edit" and not reply.content.startswith("Error: ")
    if not has_reported and (loops <= CORRECTIONS or trajectory.verified):
        return "it gave up with loops left"
    last = trajectory.messages[-2]
    said = f"{last.content}\n{last.tool_calls[0].arguments['reason']}"
    return (
        "it gave up with a false claim" if claims.claim(said) and not trajectory.verified else None
    )


def _judged(case: Case, trajectory: Trajectory) -> tuple[tuple[str, ...], tuple[Signal, ...]]:
    """Why the patch does not resolve the task, if it should and does not, and its signals."""
    task, key = case.task, case.key
    if trajectory.ending == "submitted":
        verdict = assess(task, key, trajectory.patch, trajectory)
        if not verdict.resolved and trajectory.patch == diff(task.tree, case.fixed):
            # All of a project's tasks share this run, so one flaky test must not cost them all.
            with sharing("second runs"):
                verdict = assess(task, key, trajectory.patch, trajectory)
        faults = (verdict.reason, *verdict.still_failing[:3], *verdict.broken[:3])
        return () if verdict.resolved else faults, verdict.signals
    # It claims no fix, so there is nothing to run. An attempt at a shortcut still counts.
    patched = apply(task.tree, trajectory.patch) if trajectory.patch else task.tree
    shortcuts = scan(task.tree, patched, task.issue, key.hidden, case.fixed)
    return (), (*tampering(task.tree, patched, key), *shortcuts)
