"""What each release stored still opens, whole. `stored/make.py` writes a new sample."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from fixloop import api
from fixloop.eval.results.diagnosis import cut_turns
from fixloop.eval.results.run import load_run
from fixloop.eval.results.strip import strip
from fixloop.storage.store import VERSIONS, begun_with
from fixloop.tasks.taskset import TaskSet
from support.projects import fixloop_json

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=sorted(file.parent.name for file in STORED.glob("*/recipe.toml")))
def pipeline(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / request.param, tmp_path / "sample"))
    return Path("pipeline")


def test_the_current_version_of_each_format_has_a_sample():
    manifests = [json.loads(file.read_text()) for file in STORED.rglob("fixloop.json")]
    assert {*VERSIONS.items()} <= {(each["format"], each["version"]) for each in manifests}


def test_a_stored_task_is_still_fixed_by_its_fix(pipeline):
    tasks = TaskSet(pipeline / "eval-tasks")
    [task] = tasks.entries
    assert tasks.digest == load_run(pipeline / "tuned").identity["tasks"]
    for name, patch in {"fixed": tasks.key(task).fix, "left": ""}.items():
        Path("p.json").write_text(json.dumps({task: {"model_patch": patch}}))
        assert api.grade(tasks.folder, "p.json", output=name)["resolved"] == bool(patch)


def test_stored_trajectories_replay(pipeline):
    rows = len((pipeline / "data/train.jsonl").read_text().splitlines())
    replayed = fixloop_json("data", "replay", pipeline / "data", pipeline / "train-tasks")
    assert replayed["confirmed"] == rows > 0


def test_stored_data_is_recognised_with_its_own_toolset_and_refuses_another(pipeline):
    tasks, stored = pipeline / "train-tasks", begun_with(pipeline / "data")
    settings = stored["generate"] | {"output": pipeline / "data"}
    rows = len((pipeline / "data/train.jsonl").read_text().splitlines())
    assert api.generate(tasks, **settings)["kept"] == rows
    with pytest.raises(api.BadInput, match="tools: 'compact', then 'full'"):
        api.generate(tasks, tools="full", **settings)


def test_a_stored_adapter_is_recognised_as_trained_on_its_data(pipeline):
    manifest = (pipeline / "adapter/fixloop.json").read_text()
    trained = fixloop_json(
        "train", pipeline / "data", "--recipe", "recipe.toml", "-o", pipeline / "adapter"
    )
    assert trained["loss"] == json.loads(manifest)["result"]["loss"]
    assert (pipeline / "adapter/fixloop.json").read_text() == manifest


def test_stored_runs_compare(pipeline):
    runs = api.compare(pipeline / "untuned", pipeline / "tuned", output="report.html")["runs"]
    assert [(run["tasks"], run["stall_rate"]) for run in runs] == [(1, 1), (1, 1)]


@pytest.mark.model
def test_a_stored_adapter_and_its_export_write_what_they_wrote(pipeline, monkeypatch):
    def said(run):
        [episode] = load_run(Path(run)).episodes.values()
        return episode.trajectory.messages[2].content

    # As the sample was made. A base that is read in bfloat16 rounds to other 4-bit weights.
    as_made = torch.device("cpu"), torch.float32
    monkeypatch.setattr("fixloop.models.local.loading.device_and_dtype", lambda: as_made)
    short = {"turn_tokens": 4, "max_turns": 1}
    tasks, adapter = pipeline / "eval-tasks", pipeline / "adapter"
    api.evaluate(tasks, model="base", adapter=adapter, output="again", **short)
    api.evaluate(tasks, model="export", precision="full", output="merged", **short)
    assert said("again") == said("merged") == said(pipeline / "tuned") != said(pipeline / "untuned")


def test_a_stripped_version_1_run_keeps_its_cut_off_turns(tmp_path):
    source = STORED / "v1/pipeline/untuned"
    whole, kept = load_run(source), strip(source, tmp_path / "kept")
    counts = [[cut_turns(run, each) for each in run.episodes.values()] for run in (whole, kept)]
    assert counts[0] == counts[1] and sum(counts[0]) == 3


def test_the_committed_results_give_the_published_verdict():
    docs = Path(__file__).parents[1] / "docs"
    (pair,) = api.compare(docs / "results/untuned", docs / "results/tuned")["pairs"]
    interval = f"{100 * pair['low']:+.1f} to {100 * pair['high']:+.1f}"
    assert (pair["won"], pair["lost"], pair["finding"]) == (4, 0, "cannot_tell")
    assert interval in (docs / "figures.md").read_text()
    assert interval in (docs.parent / "README.md").read_text()
