"""Works out where an episode was lost and why it ended, from what its run stored."""

from collections import Counter

from fixloop.agent.stalls import REPEATS, cycle_length, ends_invalid
from fixloop.eval.results.records import Loop
from fixloop.eval.results.run import Episode, Run
from fixloop.eval.results.terms import CAUSES, ENDINGS, Stage


def stages(episode: Episode, shell: bool) -> dict[Stage, bool]:
    """Whether the episode reached each stage that applies to it, in the funnel's order.

    A shell, or a patch with no trajectory, has no reproducer or verification to observe.
    """
    facts, rollout = episode.facts, None if shell else episode.facts.play
    reached: dict[Stage, bool | None] = {
        "located": facts.located,
        "reproduced": rollout.reproduced if rollout else None,
        "edited": facts.edited,
        "verified": rollout.verified and facts.edited if rollout else None,
        "resolved": episode.verdict.resolved,
        "clean": episode.verdict.clean,
    }
    return {stage: flag for stage, flag in reached.items() if flag is not None}


def first_missed(episode: Episode, shell: bool) -> Stage | None:
    """The stage at which the episode was lost. A resolved one lost nothing by skipping a stage."""
    if episode.verdict.resolved:
        return None if episode.verdict.clean else "clean"
    return next(stage for stage, reached in stages(episode, shell).items() if not reached)


def ending(episode: Episode) -> str:
    if not (rollout := episode.facts.play):
        return "graded from its patch"
    return f"out of {rollout.limit}" if rollout.limit else ENDINGS[rollout.ending].name


def stopped_by(episode: Episode) -> str | None:
    """What stopped the episode, as the end of a sentence. None if the agent chose to stop."""
    if not (rollout := episode.facts.play):
        return None
    if rollout.ending == "stalled":
        return f"stalled on {'invalid' if ends_invalid(rollout.turns) else 'repeated'} calls"
    if rollout.limit:
        return f"ran out of {rollout.limit}"
    return "filled the context" if rollout.ending == "context_full" else None


def loop(episode: Episode) -> Loop | None:
    """The calls that a stalled episode kept repeating, if they are known."""
    rollout, trajectory = episode.facts.play, episode.trajectory
    if not rollout or rollout.ending != "stalled" or ends_invalid(rollout.turns):
        return None
    if not trajectory:
        return rollout.loop
    if not (length := cycle_length(trajectory.turns, trajectory.messages)):
        return None
    last = trajectory.messages[-2 * length :]
    calls = zip(trajectory.turns[-length:], last[::2], strict=True)
    return Loop(
        tools=tuple(None if turn.invalid else said.tool_calls[0].tool for turn, said in calls),
        refused=all(reply.content.startswith("Error: ") for reply in last[1::2]),
    )


def stall_cause(episode: Episode) -> str | None:
    """Why the episode stalled, in words that are the same for stalls of one kind."""
    if not (rollout := episode.facts.play) or rollout.ending != "stalled":
        return None
    if ends_invalid(rollout.turns):
        ((cause, _),) = Counter(filter(None, reversed(rollout.turns[-REPEATS:]))).most_common(1)
        return f"invalid calls: {CAUSES[cause]}"
    if not (repeated := loop(episode)):
        return "repeated calls"
    tools = " and ".join(sorted({tool or "an invalid call" for tool in repeated.tools}))
    return f"repeated {tools}{', refused each time' if repeated.refused else ''}"


def stalled_turns(episode: Episode) -> int:
    """How many of the episode's last turns made up its stall. 0 if none did, or it is unknown."""
    if repeated := loop(episode):
        return REPEATS * len(repeated.tools)
    rollout = episode.facts.play
    return REPEATS if rollout and rollout.ending == "stalled" and ends_invalid(rollout.turns) else 0


def cut_turns(run: Run, episode: Episode) -> int:
    """The number of turns that reached the token limit with no valid call."""
    if episode.facts.play and episode.facts.play.cut_off:
        return episode.facts.play.cut_off
    # Earlier runs did not record it, but their trajectories show it.
    limit = run.identity.get("budgets", {}).get("turn_tokens")
    turns = episode.trajectory.turns if episode.trajectory and limit else ()
    return sum(bool(turn.invalid) and turn.tokens >= limit for turn in turns)


def without_text(run: Run, episode: Episode) -> Episode:
    """What the figures need of an episode: its facts, with those that its trajectory shows."""
    facts = episode.facts
    if facts.play:
        shown = {"loop": loop(episode), "cut_off": cut_turns(run, episode)}
        facts = facts.model_copy(update={"play": facts.play.model_copy(update=shown)})
    return episode.model_copy(update={"issue": "", "patch": "", "trajectory": None, "facts": facts})
