"""Measures one episode against its task, for the metrics."""

from collections import Counter
from pathlib import PurePosixPath

from fixloop.agent.trajectory import Trajectory
from fixloop.eval.results.records import Facts, RolloutFacts
from fixloop.judge.verdict import Verdict
from fixloop.source.patch.footprint import Footprint, footprint
from fixloop.tasks.taskset import Entry


def measure(entry: Entry, patch: str, verdict: Verdict, trajectory: Trajectory | None) -> Facts:
    ours, reference = footprint(patch), footprint(entry.fix)
    shown = trajectory is not None and _was_shown(trajectory, reference)
    return Facts(
        task=entry.fingerprint,
        located=shown or not ours.places.isdisjoint(reference.places),
        edited=ours.files > 0,
        regressed=bool(verdict.broken),
        patch_lines=ours.lines,
        reference_lines=reference.lines,
        play=_rollout_facts(trajectory) if trajectory else None,
    )


def _was_shown(trajectory: Trajectory, reference: Footprint) -> bool:
    """Whether a tool's output showed the agent a line that the reference fix changes.

    It reads the output, not the tool's name, so that it means the same under any protocol.
    """
    exchanges = trajectory.messages[2:]
    for said, reply in zip(exchanges[::2], exchanges[1::2], strict=False):
        asked = "".join(call.function.arguments for call in said.tool_calls)
        for path, text in reference.places:
            if text in reply.content and PurePosixPath(path).name in asked + reply.content:
                return True
    return False


def _rollout_facts(trajectory: Trajectory) -> RolloutFacts:
    return RolloutFacts(
        ending=trajectory.ending,
        limit=trajectory.limit,
        turns=tuple(turn.invalid for turn in trajectory.turns),
        context_tokens=sum(turn.prompt_tokens + turn.tokens for turn in trajectory.turns[-1:]),
        billed_tokens=sum(turn.billed for turn in trajectory.turns),
        reproduced=trajectory.reproduced,
        verified=trajectory.verified,
        defects=trajectory.defects,
        cut_off=sum(turn.cut_off and bool(turn.invalid) for turn in trajectory.turns),
        resampled=sum(len(turn.discarded) for turn in trajectory.turns),
        quirks=Counter(quirk for turn in trajectory.turns for quirk in turn.quirks),
    )
