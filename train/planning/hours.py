"""Estimates a recipe's hours, from a short timed trial of its own model on this machine."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fixloop.agent.episode import opening
from fixloop.agent.few_shot import few_shot_example
from fixloop.agent.trajectory import DEMONSTRATIONS, Demonstration, Message
from fixloop.config import MutateSettings, Recipe
from fixloop.config.eval import EngineName, ModelChoice
from fixloop.config.recipe import PACKAGED_TASKS, Tasks
from fixloop.models.factory import batch_of, open_model
from fixloop.models.local.loading import free_memory
from fixloop.parallel.pool import as_finished
from fixloop.storage.scratch import scratch
from fixloop.storage.store import open_output
from fixloop.tasks.taskset import TaskSet
from fixloop.train import qlora
from fixloop.train.planning.sizing import Hours
from fixloop.train.rl.curriculum import count_steps

_TURNS, _WRITTEN, _READ = 20, 150, 300
"""A model's episode is assumed to have these turns, each with these tokens written and read."""
_GUIDED = 1.5
"""A guided trajectory's mean length, measured against the few-shot example's."""
_TRAIN_TASKS, _EVAL_TASKS = 1000, 150
"""For a recipe that names no tasks."""
_COST = {"sft": 1.0, "grpo": 1.5, "dpo": 4.0}
"""Passes over a sequence, against SFT's two. GRPO recomputes. DPO has two sides and a reference."""
_TRIAL_ROWS, _TRIAL_STEPS, _TRIAL_TURNS, _TRIAL_TOKENS = 4, 2, 3, 64


def estimate_hours(recipe: Recipe) -> Hours:
    """Times two training steps and a few turns of one batch, and scales them to the recipe."""
    rate, solved = _time_training(recipe)
    decoding = cache(lambda engine: _time_decoding(recipe, engine))
    turns = min(recipe.episode.max_turns, _TURNS)
    written = min(recipe.eval.turn_limit, _WRITTEN)
    played = solved + turns * (written + _READ)

    def playing(episodes: int, engine: EngineName | None = recipe.eval.engine) -> float:
        return episodes * turns * written / decoding(engine) if episodes else 0

    tasks, tested = _count(recipe.train_tasks, _TRAIN_TASKS), _count(recipe.eval_tasks, _EVAL_TASKS)
    rollouts = tasks * recipe.generate.episodes
    kept = tasks * min(recipe.generate.episodes, recipe.generate.per_task)
    seconds, checkpoints = {}, 0
    stages = recipe.plan() if any(policy.tuned for policy in recipe.policies) else ()
    for number, stage in enumerate(stages, 1):
        settings, tokens = recipe.training(number), played
        if stage.method == "grpo":
            rows = count_steps(tasks, settings) * settings.accumulate
            collecting = playing(rows, None)
        else:
            rows = kept * (number if stage.is_supervised else 1) * settings.epochs
            rows = settings.max_steps * settings.accumulate if settings.max_steps else rows
            collecting = 0
            if stage.method == "sft" and recipe.teacher == "guided":
                tokens = round(_GUIDED * solved)
            elif stage.method != "sft" or not getattr(recipe.teacher, "base_url", None):
                collecting = playing(rollouts)
        training = rows * min(tokens, settings.max_tokens) * _COST[settings.method] / rate
        seconds[f"round {number}, {stage.method}"] = collecting + training
        checkpoints += settings.keep_checkpoints + 1
    each = recipe.eval.samples * recipe.eval.attempts
    if stages:
        wanted = recipe.validation_tasks
        chosen_on = wanted if isinstance(wanted, int) else _count(wanted, 0)
        seconds["validation"] = playing(chosen_on * (checkpoints + 1) * each)
    seconds["evaluation"] = playing(tested * each * sum(not p.base_url for p in recipe.policies))
    return Hours(
        total=sum(seconds.values()) / 3600,
        stages={name: spent / 3600 for name, spent in seconds.items()},
        trained_tokens_per_second=rate,
        written_tokens_per_second=decoding(recipe.eval.engine),
        assumes=f"{tasks:,} training tasks, {tested:,} evaluation tasks, and episodes of {turns} "
        f"turns that each write {written} tokens",
    )


def _count(tasks: Tasks | None, usual: int) -> int:
    if isinstance(tasks, MutateSettings):
        return tasks.count
    if isinstance(tasks, str):  # A packaged set's name ends in its size.
        return int(tasks[-2:]) if tasks in PACKAGED_TASKS else len(TaskSet(Path(tasks)).entries)
    return sum(_count(part, 0) for part in tasks) if tasks else usual


def _episode(recipe: Recipe, number: int) -> Sequence[Message]:
    """The few-shot example as a trajectory. Each number's shares only the system prompt."""
    issue, *turns = few_shot_example(recipe.episode)
    taught = (turn.model_copy(update={"loss": turn.role == "assistant"}) for turn in turns)
    return [*opening(f"{number}. {issue.content}", recipe.episode), *taught]


def _time_training(recipe: Recipe) -> tuple[float, int]:
    """SFT's tokens a second, and the tokens of one solved episode."""
    first = recipe.training(1).for_method("sft")
    rows = min(first.accumulate, _TRIAL_ROWS)
    brief = {"accumulate": rows, "max_steps": _TRIAL_STEPS, "held_out": 0, "too_long": "split"}
    settings = first.model_copy(update=brief | {"keep_checkpoints": 0, "report_to": ()})
    with scratch() as folder:
        with open_output(folder / "data", "trajectories", {"episode": {}}) as data:
            for number in range(rows):
                facts = {"task_id": str(number), "project": "", "bug_class": ""}
                row = Demonstration.model_validate(facts | {"messages": _episode(recipe, number)})
                data.append(DEMONSTRATIONS, row)
            data.finish({})
        trained = qlora.train(data.path, recipe.model, folder / "adapter", settings)
    return trained.tokens_per_second, trained.longest


def _time_decoding(recipe: Recipe, engine: EngineName | None) -> float:
    """The tokens that a batch writes in a second, once its system prompt is cached."""
    limits = {"turn_tokens": min(recipe.eval.turn_limit, _TRIAL_TOKENS), "engine": engine}
    precision = recipe.eval.precision or recipe.train.precision
    settings = recipe.eval.model_copy(update=limits | {"precision": precision})
    free_memory()
    with open_model(ModelChoice(model=recipe.model), settings) as model:
        model.check(_episode(recipe, 0)[:2])

        def play(number: int, turns: int = _TRIAL_TURNS) -> int:
            policy, messages = model.policy(number), _episode(recipe, number)
            actions = [policy.act(messages[: 2 + 2 * turn]) for turn in range(turns)]
            return sum(action.tokens for action in actions if action)

        batch = batch_of(model, settings.batch)
        play(batch, 1)
        started = time.monotonic()
        return sum(as_finished(play, range(batch), batch)) / (time.monotonic() - started)
