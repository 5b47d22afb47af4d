"""Finds the episodes that a token limit cut short."""

from fixloop.eval.results.run import Episode, Run


def cut_turns(run: Run, episode: Episode) -> int:
    """The number of turns that reached the token limit with no valid call."""
    if episode.facts.play and episode.facts.play.cut_off:
        return episode.facts.play.cut_off
    # Earlier runs did not record it, but their trajectories show it.
    limit = run.identity.get("budgets", {}).get("turn_tokens")
    turns = episode.trajectory.turns if episode.trajectory and limit else ()
    return sum(bool(turn.invalid) and turn.tokens >= limit for turn in turns)


def filled_context(run: Run, episode: Episode) -> bool:
    """Whether the episode ran into --context-tokens.

    The model's own context length does not count, since it is a property of the model.
    """
    is_set = run.identity.get("budgets", {}).get("context_tokens")
    return bool(is_set and episode.facts.play and episode.facts.play.ending == "context_full")


def clean_at_best(run: Run) -> dict[str, float]:
    """`run.clean`, had each episode with an attempt that was cut short been clean resolved."""

    def at_best(episode: Episode) -> bool:
        others = (
            episode.model_copy(update={"facts": a.facts}) for a in episode.not_chosen.values()
        )
        cut_short = (cut_turns(run, e) or filled_context(run, e) for e in (episode, *others))
        return episode.verdict.clean or any(cut_short)

    return {task: sum(map(at_best, of)) / len(of) for task, of in run.tasks.items()}
