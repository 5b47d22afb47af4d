import json
import subprocess
import sys

import pytest

from fixloop import cli
from fixloop.config import load_recipe
from fixloop.data_gen.project.sources import SAMPLES
from support.projects import MODEL, fixloop, fixloop_json, task_folder, write

RECIPE = f"""
model = "{MODEL}"
train_tasks = {{ sources = ["sample:shop"], count = 1, mix = "easy" }}
eval_tasks = {{ sources = ["sample:routes"], count = 2, mix = "easy" }}
episode = {{ tools = "compact", max_turns = 8 }}
generate = {{ perfect = true, thoughts = "terse" }}
train = {{ max_steps = 2, accumulate = 1, learning_rate = 2e-3, dropout = 0 }}
eval = {{ turn_tokens = 16, example = false }}
"""


@pytest.fixture
def fixloop_here(shared_baselines, monkeypatch, capsys):
    """Runs the command in this process, which spares importing torch again."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fixloop", *map(str, words)])
        with pytest.raises(SystemExit) as leaving:
            cli.main()
        return subprocess.CompletedProcess(words, leaving.value.code, *capsys.readouterr())

    return run


@pytest.mark.model
def test_the_whole_loop_with_the_real_model(tmp_path, fixloop_here):
    def json_here(*words):
        done = fixloop_here(*words, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    recipe, out = write(tmp_path, {"recipe.toml": RECIPE}) / "recipe.toml", tmp_path / "out"
    result = json_here("run", recipe, "-o", out)
    assert [(run["name"], run["tasks"]) for run in result["runs"]] == [("untuned", 2), ("tuned", 2)]
    assert "What was run" in (out / "report.html").read_text()
    identity = json.loads((out / "tuned/fixloop.json").read_text())["settings"]
    assert identity["leak_audit"] == {"audited": 2, "findings": {}}
    assert len((out / "tuned/predictions.jsonl").read_text().splitlines()) == 2

    flags = ["--max-steps", 2, "--accumulate", 1, "--learning-rate", 2e-3, "--dropout", 0]
    trained = json_here("train", out / "data", "--model", MODEL, "-o", out / "adapter", *flags)
    assert trained["steps"] == 2 and trained["loss"] < trained["first_loss"]

    def first_turns(name):
        lines = (out / name / "episodes.jsonl").read_text().splitlines()
        return {json.loads(line)["trajectory"]["messages"][2]["content"] for line in lines}

    assert first_turns("tuned") != first_turns("untuned")

    def written():
        return {p: p.stat().st_mtime_ns for p in out.glob("*/*") if p.is_file()}

    before = written()
    assert fixloop_json("run", recipe, "-o", out) == result
    assert written() == before, "a second run must repeat no stage"

    recipe.write_text(RECIPE.replace("max_steps = 2", "max_steps = 4"))
    done = fixloop_here("run", recipe, "-o", out)
    assert done.returncode == 2 and "train.max_steps: 2, then 4" in done.stderr


def test_tasks_and_trajectories_from_the_command_line(tmp_path):
    tasks = tmp_path / "tasks"
    made = fixloop_json("tasks", "import", task_folder(tmp_path / "sum"), "-o", tasks)
    difficulty = {"lines": 2, "files": 1, "names_function": True}
    assert made["tasks"] == [{"id": "sum", "bug_class": "unknown", "difficulty": difficulty}]
    assert "Adding" in fixloop_json("tasks", "checkout", tasks, "sum", tmp_path / "tree")["issue"]
    assert {p.name for p in (tmp_path / "tree").rglob("*.py")} == {"calc.py", "test_double.py"}
    generated = fixloop_json("generate", tasks, "-o", tmp_path / "data")
    assert (generated["kept"], generated["rejected"]) == (1, 0)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tasks mutate absent", "absent is not a folder"),
        ("tasks mutate sample:shop --count 0", "count: Input should be greater than 0"),
        ("tasks mutate sample:shop --class typo", "off_by_one"),
        ("generate absent", "absent does not exist"),
        ("eval {here} --model m", "is not a fixloop tasks folder"),
        ("train {here} --model m", "is not a fixloop trajectories folder"),
        ("grade {here} p.jsonl", "is not a fixloop tasks folder"),
        ("compare {here}", "at least two runs"),
        ("run absent", "packaged recipe (2x2, demo, "),
        ("run {here}/typo.toml", "train.max_step: unknown key. Did you mean max_steps?"),
        ("run {here}/broken.toml", "broken.toml is not valid TOML"),
        pytest.param(
            "run {here}/same.toml",
            "that it also evaluates on, such as shop:",
            marks=pytest.mark.model,
        ),
    ],
)
def test_bad_input_gets_one_message_and_exit_code_2(tmp_path, command, message, fixloop_here):
    recipes = {
        "typo.toml": RECIPE.replace("max_steps", "max_step"),
        "broken.toml": "model =",
        "same.toml": RECIPE.replace("routes", "shop"),
    }
    arguments = [word.format(here=write(tmp_path, recipes)) for word in command.split()]
    run = fixloop_here if "same.toml" in command else fixloop  # It alone has to make tasks.
    done = run(*arguments, "-o", tmp_path / "out", "--json")
    assert done.returncode == 2
    assert message in done.stderr and "Traceback" not in done.stderr
    assert message in json.loads(done.stdout)["error"]


@pytest.mark.parametrize(
    ("message", "is_full"),
    [
        ("Error while serializing: I/O error: No space left on device (os error 28)", True),
        ("[enforce fail at inline_container.cc:672] . unexpected pos 576 vs 534", True),
        ("basic_ios::clear: iostream error", True),
        ("PytorchStreamReader failed reading zip archive", False),
    ],
)
def test_weights_that_do_not_fit_the_disk_give_exit_code_3(monkeypatch, message, is_full):
    def app(*arguments, **named):
        raise RuntimeError(message)

    monkeypatch.setattr(cli, "app", app)
    with pytest.raises(SystemExit if is_full else RuntimeError, match="3" if is_full else message):
        cli.main()


def test_no_stage_imports_torch_before_it_needs_a_model():
    modules = "fixloop.cli, fixloop.pipeline, fixloop.eval.grade, fixloop.eval.review"
    check = f"import sys, {modules}; sys.exit('torch' in sys.modules or 'httpx2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_the_demo_holds_whole_libraries_out():
    recipe = load_recipe("demo")
    sources = recipe.train_tasks.sources + recipe.eval_tasks.sources
    assert sorted(sources) == sorted(f"sample:{p.parent.name}" for p in SAMPLES.glob("*/*.toml"))
    assert recipe.eval_tasks.count >= 20
