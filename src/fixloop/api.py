"""The public Python API. Each function does what its command does, and returns its `--json`.

Settings are keyword arguments, named as in a recipe. Everything outside this module is internal.
"""

import json
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar

from fixloop import config, pipeline, training
from fixloop import sweep as sweeping
from fixloop.config import layout
from fixloop.config.changes import with_keys
from fixloop.config.eval import Decoding, ModelChoice
from fixloop.config.reading import validated
from fixloop.data_gen.injection.mutate import mutate as inject
from fixloop.data_gen.sets.packaged import open_tasks
from fixloop.environment import Environment
from fixloop.errors import BadInput, FixloopError, MachineFault
from fixloop.eval import evaluate as evaluating
from fixloop.eval import grade as grading
from fixloop.eval.report.write import compare_folders
from fixloop.eval.stats.summary import summarise
from fixloop.models.factory import as_trained
from fixloop.storage.store import Record
from fixloop.train.parent import Parent

__all__ = [
    "BadInput",
    "Environment",
    "FixloopError",
    "MachineFault",
    "compare",
    "evaluate",
    "generate",
    "grade",
    "mutate",
    "run",
    "select",
    "sweep",
    "train",
]

PathArg = str | PathLike[str]
Fields = dict[str, Any]
_Settings = TypeVar("_Settings", bound=Record)


def mutate(*sources: PathArg, output: PathArg, **settings: Any) -> Fields:
    """`tasks mutate`: injects bugs into projects, and writes the valid ones as a task set."""
    wanted = validated(config.MutateSettings, {**settings, "sources": [fspath(s) for s in sources]})
    return inject(wanted, Path(output)).listing()


def select(
    tasks: PathArg, run: PathArg, *, output: PathArg, pass_rate: tuple[float, float] = (0.01, 0.99)
) -> Fields:
    """`tasks select`: keeps the tasks that a run's model solves at a rate within `pass_rate`."""
    return pipeline.select_tasks(fspath(tasks), Path(run), Path(output), *pass_rate).listing()


def generate(
    tasks: PathArg,
    *,
    output: PathArg,
    teacher: PathArg | Fields | None = None,
    correct: bool = False,
    **settings: Any,
) -> Fields:
    """`generate`: rolls out a teacher, and writes the trajectories that are kept.

    `teacher` is as in a recipe: "guided", a model's name, a table for a served one, or "self",
    which is `model`. With `correct`, that model is a student.
    """
    teacher, settings = _with_text_paths([teacher, settings])
    if teacher == "auto":
        raise BadInput("Only `run` plays a pilot to choose the teacher. Name one.")
    if teacher not in (None, "guided", "self"):
        if "model" in settings:
            raise BadInput("Name the teacher with teacher or with model, not both.")
        settings |= teacher if isinstance(teacher, dict) else {"model": teacher}
    choice = sampling = None
    if teacher != "guided" and (teacher or correct or "model" in settings):
        choice = _take(ModelChoice, settings)
        sampling = {k: settings.pop(k) for k in (*Decoding.model_fields, "batch") if k in settings}
    elif correct:
        raise BadInput("correct needs a student. Name it with model.")
    job = fspath(tasks), Path(output), settings
    return _fields(pipeline.generate(*job, model=choice, sampling=sampling, correct=correct))


def train(
    *data: PathArg,
    model: PathArg | None = None,
    output: PathArg,
    from_adapter: PathArg | None = None,
    **settings: Any,
) -> Fields:
    """`train`: tunes an adapter on trajectories or, by GRPO, on a task set."""
    if not data:
        raise BadInput("Give at least one data folder or JSONL file to train on.")
    start = Path(from_adapter) if from_adapter else None
    if not (base := model or (start and Parent.open(start).model)):
        raise BadInput("Name the model to tune, with model or from_adapter.")
    rules = {key: settings.pop(key) for key in training.EPISODE_KEYS if key in settings}
    wanted = validated(config.TrainSettings, settings)
    training.check_episode(rules, wanted)
    sources, episode = [fspath(each) for each in data], validated(config.EpisodeSettings, rules)
    return _fields(training.train(sources, fspath(base), Path(output), wanted, start, episode))


def evaluate(
    tasks: PathArg,
    *,
    model: PathArg,
    output: PathArg,
    adapter: PathArg | None = None,
    **settings: Any,
) -> Fields:
    """`eval`: rolls out a model on each task, and scores its patches."""
    settings |= {"model": fspath(model), "adapter": adapter and fspath(adapter)}
    choice, episode = _take(ModelChoice, settings), _take(config.EpisodeSettings, settings)
    wanted, episode = validated(config.EvalSettings, settings), as_trained(episode, choice)
    done = evaluating.evaluate(open_tasks(fspath(tasks)), choice, Path(output), wanted, episode)
    return _fields(summarise(done))


def sweep(
    tasks: PathArg,
    adapter: PathArg,
    *,
    output: PathArg,
    model: PathArg | None = None,
    **settings: Any,
) -> Fields:
    """`sweep`: scores the base and each kept checkpoint of an adapter, and names the best."""
    base = fspath(model) if model else Parent.open(Path(adapter)).model
    given = {"model": base, "adapter": fspath(adapter), "calls": settings.pop("calls", None)}
    choice, episode = validated(ModelChoice, given), _take(config.EpisodeSettings, settings)
    wanted, episode = validated(config.EvalSettings, settings), as_trained(episode, choice)
    swept = sweeping.sweep(open_tasks(fspath(tasks)), choice, Path(output), wanted, episode)
    return _fields(swept) | {"report": str(Path(output, layout.REPORT))}


def grade(tasks: PathArg, predictions: PathArg, *, output: PathArg) -> Fields:
    """`grade`: scores a file of SWE-bench predictions."""
    done = grading.grade(open_tasks(fspath(tasks)), Path(predictions), Path(output))
    return _fields(summarise(done))


def compare(
    *runs: PathArg, output: PathArg | None = None, allow_differences: bool = False
) -> Fields:
    """`compare`: tests each run against the first, and writes a report if `output` is given."""
    reports = [Path(output)] if output else []
    comparison = compare_folders([*map(Path, runs)], reports, allow_differences=allow_differences)
    return _fields(comparison) | {"report": output and fspath(output)}


def run(recipe: PathArg, *, output: PathArg, **keys: Any) -> Fields:
    """`run`: runs the whole loop from a recipe. `keys` override the recipe's, as `--set` does."""
    chosen = with_keys(config.load_recipe(fspath(recipe)), _with_text_paths(keys))
    outcome = pipeline.run(chosen, Path(output))
    return _fields(outcome) | {"report": str(Path(output, layout.REPORT))}


def _take(kind: type[_Settings], settings: Fields) -> _Settings:
    """Removes the keys of `kind` from `settings`, and returns them validated."""
    return validated(kind, {key: settings.pop(key) for key in kind.model_fields if key in settings})


def _with_text_paths(settings: object) -> Any:
    return json.loads(json.dumps(settings, default=fspath))


def _fields(record: Record) -> Fields:
    return dict(json.loads(record.model_dump_json()))
