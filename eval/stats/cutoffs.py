"""Finds the episodes that a token limit cut short."""

from fixloop.eval.results.diagnosis import cut_turns
from fixloop.eval.results.run import Episode, Run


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
