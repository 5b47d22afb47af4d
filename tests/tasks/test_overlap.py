"""Splits, and what keeps an adapter from being scored on the functions that it was trained on."""

import shutil

import pytest

from fixloop.config import EpisodeSettings, EvalSettings, GenerateSettings, TrainSettings
from fixloop.config.eval import ModelChoice
from fixloop.data_gen.generate import generate
from fixloop.data_gen.injection.candidates import candidates
from fixloop.data_gen.project import sources
from fixloop.errors import BadInput
from fixloop.eval.evaluate import evaluate
from fixloop.eval.report.write import write_report
from fixloop.eval.stats.compare import compare
from fixloop.tasks.overlap import check_overlap, function_key, functions_of, split_of
from fixloop.tasks.taskset import TASKS, TaskSet
from support.shop import SETTINGS, shop_tasks


def test_the_splits_divide_the_functions_whatever_the_seed():
    name, tree = sources.fetch("sample:shop")

    def functions(**changes):
        found = candidates(name, tree, SETTINGS.model_copy(update=changes), None)
        return {function for candidate in found for function in candidate.functions}

    splits = ("train", "validation", "test")
    parts = [functions(split=split, seed=seed) for seed, split in enumerate(splits)]
    assert all(parts) and sum(map(len, parts)) == len(set().union(*parts)) == len(functions())


def test_a_function_keeps_its_split_when_the_project_is_laid_out_anew():
    assert function_key("My_Lib", "src/lib.py::f") == function_key("my-lib", "lib.py::f")
    shares = [split_of(f"lib:lib.py::f{number}") for number in range(2000)]
    assert [round(shares.count(s) / 200) for s in ("train", "validation", "test")] == [7, 1, 2]


def test_only_the_tasks_in_a_shared_function_overlap(tmp_path_factory):
    tasks = shop_tasks(tmp_path_factory.getbasetemp())
    first = next(iter(tasks.entries))
    seen = functions_of(tasks, first)
    same = [
        t for t in tasks.entries if tasks.entries[t].functions == tasks.entries[first].functions
    ]
    assert [*check_overlap(seen, tasks, allow=True)] == same
    assert check_overlap([key.replace("shop:", "other:") for key in seen], tasks) == {}


@pytest.mark.model
def test_eval_refuses_trained_functions_unless_told_and_the_report_says_so(
    tmp_path, tmp_path_factory
):
    from fixloop.train.export import ExportSettings, export
    from fixloop.train.qlora import train
    from support.models import save_family

    episode = EpisodeSettings(tools="compact", max_turns=12)
    folder = shutil.copytree(shop_tasks(tmp_path_factory.getbasetemp()).folder, tmp_path / "tasks")
    (folder / TASKS).write_bytes((folder / TASKS).read_bytes().splitlines(keepends=True)[0])
    tasks = TaskSet(folder)
    generate(tasks, tmp_path / "data", GenerateSettings(perfect=True), episode)
    base = str(save_family("qwen2_5", tmp_path / "base"))
    train(tmp_path / "data", base, tmp_path / "adapter", TrainSettings(max_steps=1, held_out=0))
    choice = ModelChoice(model=base, adapter=str(tmp_path / "adapter"))
    with pytest.raises(
        BadInput, match=r"1 of 1 tasks are in functions .*shop:shop/.*--allow-overlap"
    ):
        evaluate(tasks, choice, tmp_path / "run", EvalSettings(), episode)
    export(tmp_path / "adapter", merged := tmp_path / "merged", ExportSettings())
    served = ModelChoice(model="m", base_url="http://127.0.0.1:1/v1", style=str(merged))
    for exported in (ModelChoice(model=str(merged)), served):
        with pytest.raises(BadInput, match="--allow-overlap"):
            evaluate(tasks, exported, tmp_path / "run", EvalSettings(), episode)
    allowed = EvalSettings(allow_overlap=True, turn_tokens=2)
    run = evaluate(tasks, choice, tmp_path / "run", allowed, episode)
    write_report(compare([run]), [run], tmp_path / "report.html")
    assert (
        "trained on the functions of 1 of these 1 tasks" in (tmp_path / "report.html").read_text()
    )
