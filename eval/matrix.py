"""Evaluates each policy in a recipe on the same tasks."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fixloop.config import EpisodeSettings, EvalSettings, layout
from fixloop.config.eval import Calls, ModelChoice, PolicyConfig
from fixloop.config.reading import overlaid
from fixloop.console.progress import say
from fixloop.errors import BadInput, MachineFault, Unavailable
from fixloop.eval.evaluate import evaluate
from fixloop.eval.results import few_shot
from fixloop.eval.results.run import Run
from fixloop.eval.scoring.leak_audit import Leaks, audit_tasks
from fixloop.eval.stats.compare import Comparison, compare
from fixloop.eval.stats.metrics import metrics
from fixloop.models.chat import Chat, Style
from fixloop.models.factory import ContextTooSmall, as_trained, tuning_of
from fixloop.models.identity import base_for, locate_model
from fixloop.models.local.base_cache import BaseModelCache
from fixloop.storage.store import begun_with, digest, is_finished
from fixloop.tasks.taskset import TaskSet


@dataclass(frozen=True)
class Matrix:
    runs: list[Run]
    """The runs, in the order of the recipe's policies."""
    not_run: dict[str, str]
    """The reason for each policy that was not run, by name."""

    def compare(self, contrasts: Sequence[tuple[str, str]] = ()) -> Comparison:
        """Compares the runs. A contrast with a policy that was not run is left out."""
        possible = [pair for pair in contrasts if self.not_run.keys().isdisjoint(pair)]
        return compare(self.runs, contrasts=possible if contrasts else None, not_run=self.not_run)


@dataclass(frozen=True)
class Setup:
    """A model, and the terms on which it is evaluated."""

    choice: ModelChoice
    settings: EvalSettings
    episode: EpisodeSettings
    trial: few_shot.Trial | None = None

    def evaluate(self, tasks: TaskSet, run: Path, leaks: Leaks, base_cache: BaseModelCache) -> Run:
        tuned = " with an adapter" if self.choice.adapter else ""
        say(f"{run.name}: {self.choice.model}{tuned}, under {self.episode.protocol}: {run}")
        job = tasks, self.choice, run, self.settings, self.episode
        return evaluate(*job, leaks=leaks, base_cache=base_cache, trial=self.trial)


def run_matrix(
    tasks: TaskSet,
    policies: Sequence[PolicyConfig],
    folder: Path,
    model: str,
    adapter: Path | None,
    settings: EvalSettings,
    episode: EpisodeSettings,
    trial_tasks: TaskSet | None = None,
) -> Matrix:
    """Writes a run for each policy, at `folder`/name. `model` and `adapter` are the recipe's.

    Each policy that `needs_trial` first runs `trial_tasks` with and without the few-shot example.
    """
    choices = {policy.name: _choice(policy, model, adapter) for policy in policies}
    leaks, base_cache = audit_tasks(tasks, settings.allow_leaks), BaseModelCache()
    runs, not_run, faults = {}, {}, []
    # Policies with the same base model run in a row, so it is loaded once at each precision.
    order = [choice.model for choice in choices.values()]

    def by_base(policy: PolicyConfig) -> tuple[int, bool]:
        return order.index(choices[policy.name].model), bool(choices[policy.name].adapter)

    for policy in sorted(policies, key=by_base):
        choice, place = choices[policy.name], folder / policy.name
        try:
            lacks_key = choice.key_env and not os.environ.get(choice.key_env)
            if lacks_key and not is_finished(place, "run"):
                raise Unavailable(f"{choice.key_env} is not set.")
            terms = settings, episode, trial_tasks, base_cache
            setup = set_up(policy, folder, model, adapter, *terms)
            runs[policy.name] = setup.evaluate(tasks, place, leaks, base_cache)
        except Unavailable as error:
            not_run[policy.name] = f"{choice.model}: {error}"
            say(f"{policy.name}: not run. {error}")
        except MachineFault as fault:  # Raised below, once the other policies have run.
            faults.append(f"{policy.name}: {fault}")
    if faults:
        raise MachineFault("\n".join(faults))
    if not runs:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in not_run.items())
        raise MachineFault(f"None of the policies could be run:{reasons}")
    return Matrix([runs[name] for name in choices if name in runs], not_run)


def set_up(
    policy: PolicyConfig,
    folder: Path,
    model: str,
    adapter: Path | None,
    settings: EvalSettings,
    episode: EpisodeSettings,
    trial_tasks: TaskSet | None,
    base_cache: BaseModelCache,
) -> Setup:
    """How `run_matrix` evaluates a policy. Its few-shot trial is stored in `folder`, and reused."""
    choice = _choice(policy, model, adapter)
    ours = settings.model_copy(update=policy.model_dump(include={"example"}, exclude_none=True))
    own = policy.model_dump(include={"protocol", "tools"}, exclude_none=True)
    # Every policy has the recipe's turns, whatever the default of its toolset.
    rules = overlaid(EpisodeSettings, episode, own | {"max_turns": episode.max_turns})
    rules = as_trained(rules, choice)
    trial, styles = None, _call_styles(policy, choice)
    if trial_tasks and needs_trial(policy, model, settings):
        place = folder / policy.name
        trial = _best_trial(trial_tasks, choice, styles, place, ours, rules, base_cache)
        say(trial.describe(policy.name))
    choice = choice.model_copy(update={"calls": (trial and trial.calls) or styles[-1]})
    return Setup(choice, ours, rules, trial)


def is_base(policy: PolicyConfig) -> bool:
    """Whether the policy runs the recipe's own model, tuned by the recipe or not."""
    return not (policy.model or policy.base_url or policy.adapter)


def needs_trial(policy: PolicyConfig, model: str, settings: EvalSettings) -> bool:
    """Whether the policy is an untuned model for which the recipe does not set `example`."""
    if policy.tuned or policy.example is not None or "example" in settings.model_fields_set:
        return False
    return not (policy.adapter or tuning_of(_choice(policy, model, None)))


def _call_styles(policy: PolicyConfig, choice: ModelChoice) -> list[Calls | None]:
    """The tool-call styles to try.

    The adapter's untuned base tries the adapter's style, then its own if that differs. Any other
    policy has one style.
    """
    if policy.calls or policy.tuned or not choice.calls:
        return [choice.calls]
    from fixloop.models.local.loading import load_tokenizer

    weights, _ = locate_model(choice.model)
    own = (Style.load(weights) or Chat(load_tokenizer(weights))).calls
    return [choice.calls] if own == choice.calls else [choice.calls, own]


def _best_trial(
    tasks: TaskSet,
    choice: ModelChoice,
    styles: Sequence[Calls | None],
    run: Path,
    settings: EvalSettings,
    episode: EpisodeSettings,
    base_cache: BaseModelCache,
) -> few_shot.Trial:
    """Runs the few-shot trial in each call style, and returns the best. Ties go to the first."""
    if decided := begun_with(run).get(few_shot.KEY):
        return few_shot.Trial.model_validate(decided)

    def tried(calls: Calls | None) -> few_shot.Trial:
        styled = choice.model_copy(update={"calls": calls})
        trial = _trial(tasks, styled, run, settings, episode, base_cache)
        return trial.model_copy(update={"calls": calls}) if len(styles) > 1 else trial

    trials = [tried(styles[0])]
    with suppress(ContextTooSmall):
        trials += map(tried, styles[1:])
    return max(trials, key=lambda trial: trial.rank)


def _trial(
    tasks: TaskSet,
    choice: ModelChoice,
    run: Path,
    settings: EvalSettings,
    episode: EpisodeSettings,
    base_cache: BaseModelCache,
) -> few_shot.Trial:
    """Evaluates the model without and with the few-shot example, and records which did better."""
    leaks = audit_tasks(tasks, allow_leaks=True)  # A leak favours neither prompt.

    def run_trial(example: bool) -> Run:
        ours = settings.model_copy(update={"example": example, "samples": 1, "attempts": 1})
        # Named by its settings, so after a change of recipe only the policy's run must be deleted.
        terms = choice.model_dump_json(), episode.model_dump_json(), tasks.digest
        name = digest(*terms, ours.model_dump_json(exclude={"batch"}))[:8]
        kind = "with" if example else "without"
        place = run.parent / layout.EXAMPLE_TRIAL / f"{run.name}-{kind}-{name}"
        say(f"{run.name}: trial {kind} the few-shot example: {place}")
        return evaluate(tasks, choice, place, ours, episode, leaks=leaks, base_cache=base_cache)

    runs = [run_trial(False)]
    with suppress(ContextTooSmall):
        runs.append(run_trial(True))
    # A server may have refused some tasks under one prompt alone.
    shared = {*runs[0].tasks} & {*runs[-1].tasks}
    return few_shot.decide(len(shared), *(_score(run, shared) for run in runs))


def _score(run: Run, tasks: set[str]) -> few_shot.Score:
    episodes = [episode for episode in run.episodes.values() if episode.task_id in tasks]
    figures = metrics(episodes, shell=run.shell)
    return few_shot.Score(**figures.model_dump(include={*few_shot.Score.model_fields}))


def _choice(policy: PolicyConfig, model: str, adapter: Path | None) -> ModelChoice:
    """The model, adapter and server that a policy config stands for."""
    if policy.tuned and adapter is None:
        raise BadInput(f"The policy {policy.name} is `tuned`, and there is no adapter for it.")
    # The untuned base may use the adapter's call style, so the style does not count as a gain.
    trained = Style.load(adapter) if adapter and is_base(policy) else None
    return ModelChoice(
        model=base_for(policy.model or model, adapter if is_base(policy) else None),
        adapter=str(adapter) if policy.tuned else policy.adapter,
        base_url=policy.base_url,
        calls=policy.calls or (trained.calls if trained else None),
        style=policy.style,
        key_env=policy.key_env,
    )
