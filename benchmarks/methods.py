"""Compares the training methods at equal CPU time, from one adapter, on validation tasks.

    python benchmarks/methods.py FOLDER [--recipe RECIPE] [--model MODEL] [--minutes 6]

SFT on some of the recipe's training tasks makes the adapter `start`. Each method then goes on from
it, on the other tasks, until it has used `--minutes` of CPU time, making its data included. Its
learning rate falls linearly with that time. The recipe's `eval_tasks` are the validation set.

The same command resumes. A stage that was interrupted begins again, so that its time is whole.
"""

import argparse
import ctypes
import shutil
import time
from pathlib import Path
from unittest.mock import patch

import scale
import transformers

from fixloop.config import load_recipe
from fixloop.config.eval import ModelChoice
from fixloop.config.reading import overlaid
from fixloop.console.progress import say
from fixloop.data_gen.generate import correct, generate
from fixloop.data_gen.injection.mutate import mutate
from fixloop.data_gen.sets.join import join
from fixloop.eval.evaluate import evaluate
from fixloop.eval.stats.compare import compare
from fixloop.storage.store import digest, open_output
from fixloop.train import watch
from fixloop.train.curves import read_curves
from fixloop.training import train

METHODS = ("sft", "drills", "corrections", "dpo", "grpo")
DRILLS = ("locate", "repair", "reproduce", "recover")


def cpu_seconds():
    return time.process_time() + scale.cpu_seconds()


class Deadline(transformers.TrainerCallback):
    """Stops training at the step that ends nearest to the CPU time `end`."""

    def __init__(self, end):
        self.end, self.began = end, cpu_seconds()

    def on_step_begin(self, args, state, control, optimizer, **unused):
        left = max(self.end - cpu_seconds(), 0) / (self.end - self.began)
        for group in optimizer.param_groups:
            group["lr"] = args.learning_rate * left

    def on_step_end(self, args, state, control, **unused):
        step = (cpu_seconds() - self.began) / state.global_step
        control.should_training_stop = cpu_seconds() + step / 2 >= self.end


def changed(settings, **fields):
    return overlaid(type(settings), settings, fields)


class Study:
    def __init__(self, given):
        self.given, self.folder = given, given.folder
        self.recipe = recipe = load_recipe(given.recipe)
        self.model, self.start = given.model or recipe.model, self.folder / "start"
        pool = mutate(changed(recipe.train_tasks, count=given.tasks), self.folder / "train-tasks")
        wanted = changed(recipe.eval_tasks, count=given.validation_tasks)
        self.validation = mutate(wanted, self.folder / "validation-tasks")
        order = sorted(pool.entries, key=digest)
        self.first = join([pool], self.folder / "start-tasks", order[given.method_tasks :])
        self.later = join([pool], self.folder / "method-tasks", order[: given.method_tasks])

    def timed(self, name, work):
        """Calls `work` on a folder, once. Returns the CPU seconds that it took."""
        place, record = self.folder / name, self.folder / f"{name}.seconds"
        if not record.exists():
            say(f"== {name}")
            shutil.rmtree(place, ignore_errors=True)
            began = cpu_seconds()
            work(place)
            record.write_text(str(cpu_seconds() - began))
        return float(record.read_text())

    def data(self, name):
        """The folder that a method trains on, and the CPU seconds that making it took."""
        recipe, tasks = self.recipe, self.first if name == "start" else self.later
        if name == "grpo":
            return tasks.folder, 0
        settings = changed(
            recipe.generation(), tokenizer=self.model, drills=DRILLS if name == "drills" else ()
        )

        def make(place):
            if name in ("corrections", "dpo"):
                correct(tasks, self.model, self.start, place, settings, recipe.episode, recipe.eval)
            else:
                generate(tasks, place, settings, recipe.episode)

        place = f"{'corrections' if name == 'dpo' else name}-data"
        return self.folder / place, self.timed(place, make)

    def settings(self, name):
        given, method = self.given, name if name in ("dpo", "grpo") else "sft"
        own = {
            "sft": {} if name == "start" else {"learning_rate": given.sft_rate},
            "dpo": {"learning_rate": given.rl_rate, "accumulate": 1},
            "grpo": {
                "learning_rate": given.rl_rate,
                "group_size": given.group_size,
                "accumulate": given.group_size,
            },
        }
        endless = {"max_steps": 10_000, "schedule": "constant", "warmup": 0, "held_out": 0}
        return changed(self.recipe.for_method(method), **endless, **own[method])

    def tune(self, name, minutes, parent):
        """Trains the adapter `name`. Returns its CPU seconds, with those of its data."""
        (data, spent), fit = self.data(name), watch.fit

        def tune(place):
            end = cpu_seconds() + 60 * minutes - spent

            def fit_until(trainer, *rest):
                if cpu_seconds() >= end:
                    raise SystemExit(f"{name} has no time left to train. Raise --minutes.")
                trainer.add_callback(Deadline(end))
                return fit(trainer, *rest)

            with patch.object(watch, "fit", fit_until):
                train([data], self.model, place, self.settings(name), parent, self.recipe.episode)

        return spent + self.timed(name, tune)

    def score(self, name):
        choice = ModelChoice(model=self.model, adapter=str(self.folder / name))
        place = self.folder / "runs" / name
        return evaluate(self.validation, choice, place, self.recipe.eval, self.recipe.episode)


def measure(given):
    study = Study(given)
    seconds = {"start": study.tune("start", given.start_minutes, given.parent)}
    runs = [study.score("start")]
    for name in given.methods:
        seconds[name] = study.tune(name, given.minutes, study.start)
        runs.append(study.score(name))
    comparison = compare(runs)
    for run in comparison.runs:
        low, high = run.clean_interval
        print(
            f"{run.name}: {seconds[run.name] / 60:.1f} CPU minutes, "
            f"{len(read_curves(given.folder / run.name))} steps; {run.clean_resolved:g} of "
            f"{run.tasks} clean resolved ({low:.0%} to {high:.0%}), {run.stall_rate:.0%} stalled, "
            f"{run.tool_call_validity:.1%} valid calls, "
            f"{run.reproducer_validity:.0%} valid reproducers"
        )
    print(*(pair.verdict for pair in comparison.pairs), sep="\n")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__.partition("\n")[0],
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path)
    recipe = str(Path(__file__).with_suffix(".toml"))
    add("--recipe", default=recipe, help="It has one table each of train_tasks and eval_tasks.")
    add("--model", help="In place of the recipe's.")
    add("--minutes", type=float, default=6, help="CPU minutes for each method.")
    add("--start-minutes", type=float, default=20, help="CPU minutes for `start`.")
    add("--from", dest="parent", type=Path, help="An adapter that `start` goes on from.")
    add("--tasks", type=int, default=84, help="Training tasks in all.")
    add("--method-tasks", type=int, default=24, help="Those that `start` leaves to the methods.")
    add("--validation-tasks", type=int, default=36, help="Tasks to score on.")
    add("--sft-rate", type=float, default=7e-4, help="The supervised methods' learning rate.")
    add("--rl-rate", type=float, default=1e-4, help="DPO's and GRPO's learning rate.")
    add("--group-size", type=int, default=4, help="GRPO's rollouts in a step.")
    add("--methods", nargs="+", choices=METHODS, default=METHODS, help="Those to run.")
    given = parser.parse_args()
    ctypes.CDLL(None).prctl(scale.SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # To count the sandboxes.
    terms = {key: str(value) for key, value in vars(given).items()}
    del terms["folder"], terms["methods"]
    with open_output(given.folder, "pipeline", terms):
        measure(given)


if __name__ == "__main__":
    main()
