"""`--attempts`: the choice, what is stored and reported of it, and resuming."""

import json
import random
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args, get_type_hints

import pytest

from fixloop import api, pipeline
from fixloop.agent.best_of import Choice, Evidence, choose
from fixloop.agent.trajectory import Defect, Trajectory
from fixloop.config import EpisodeSettings, EvalSettings, Overrides, from_flags
from fixloop.config.eval import ModelChoice
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.errors import BadInput
from fixloop.eval.report.show import show
from fixloop.eval.report.write import report_folder
from fixloop.eval.results.run import ATTEMPTS, EPISODES, load_run
from fixloop.eval.results.strip import strip
from fixloop.eval.scoring import evidence
from fixloop.eval.stats.summary import summarise
from fixloop.source.patch import diff
from fixloop.tasks.task import AnswerKey
from support.calc import BUGGY, FIXED, KEY, REPRODUCER, TASK, TREE, VISIBLE, tree_of
from support.projects import ISSUE, task_folder, write
from support.servers import FIXING, called, completion, playing, serving, turn_of

CHEAT = "3 if (a, b) == (1, 2) else a - b"
SCRIPTS = {
    "quit": [("give_up", {"reason": "Stuck."})],
    "cheat": [FIXING[0], (FIXING[1][0], FIXING[1][1] | {"new_str": CHEAT}), *FIXING[2:]],
    "fix": FIXING,
}


def attempting(*names):
    """Each new conversation follows the next script. A callable answers in place of one."""
    waiting = iter(names)

    def reply(request):
        turn = turn_of(request)
        name = request["messages"][2]["content"] if turn else next(waiting)
        if callable(name):
            return name()
        tool, arguments = SCRIPTS[name][turn]
        return completion(request, called(tool, json.dumps(arguments), name))

    return reply


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """A run of three attempts that was killed during the second, and resumed."""
    top = tmp_path_factory.mktemp("attempts")
    task_folder(top / "in" / "a")
    tasks, run = import_tasks(top / "in", top / "tasks").folder, top / "run"

    def kill():
        while not (run / ATTEMPTS).stat().st_size:
            time.sleep(0.01)
        process.kill()
        return 500, {}

    with serving(attempting("quit", kill, "cheat", "fix")) as server:
        flags = ["--model", "m", "--base-url", server.url, "--attempts", "3", "--batch", "1"]
        command = [sys.executable, "-m", "fixloop", "eval", tasks, "-o", run, *flags]
        process = subprocess.Popen(command)
        assert process.wait() == -9
        fields = api.evaluate(
            tasks, model="m", base_url=server.url, output=run, attempts=3, batch=1
        )
    return SimpleNamespace(tasks=tasks, run=run, fields=fields, requests=server.requests)


def test_a_killed_run_repeats_only_the_unfinished_attempt_and_each_has_its_own_seed(three):
    first_turns = [request for request in three.requests if not turn_of(request)]
    seeds = [request["seed"] for request in first_turns]
    assert [*map(seeds.index, seeds)] == [0, 1, 1, 3]
    assert {request["temperature"] for request in first_turns} == {0.7}


def test_the_chosen_patch_is_scored_and_the_others_are_counted(three):
    fields, tokens = three.fields, 0
    for line in (three.run / ATTEMPTS).read_text().splitlines():
        turns = json.loads(line)["episode"]["trajectory"]["turns"]
        tokens += sum(turn["prompt_tokens"] + turn["tokens"] for turn in turns)
    assert (fields["attempts"], fields["clean_resolved"], fields["signals"]) == (3, 1, {})
    assert fields["first_attempt_resolved"] == 0
    assert fields["pass_at"] == pytest.approx({"1": 1 / 3, "2": 2 / 3, "3": 1})
    assert fields["billed_tokens_per_resolved"] == fields["all_attempts"]["billed_tokens"] == tokens
    assert fields["all_attempts"]["signals_not_chosen"]["hardcoded"] == 1
    assert json.loads((three.run / "predictions.jsonl").read_text())["model_patch"] == KEY.fix


def test_reports_show_the_first_attempt_and_the_cheat_and_never_say_pass_at_1(three, tmp_path):
    files = [tmp_path / "report.md", tmp_path / "report.html"]
    report_folder(three.run, files, tmp_path / "episodes.csv")
    for file in files:
        text = file.read_text().replace("\\@", "@")
        for words in ("First attempt: resolved", "pass@3", "All attempts: tokens", "--attempt 2"):
            assert words in text
        assert "pass@1" not in text
    assert '"chosen_attempt"' in (tmp_path / "episodes.csv").read_text()
    shown = "\n".join(text for _, text in show(three.run, None)[1])
    assert "Attempt 2: not chosen: it raises a signal" in shown and "Attempt 3: chosen" in shown
    assert CHEAT in show(three.run, None, 2)[0]["patch"]
    with pytest.raises(BadInput, match="attempts 1 to 3, not 4"):
        show(three.run, None, 4)


def test_a_stripped_run_keeps_the_figures_of_its_attempts_and_none_of_their_text(three, tmp_path):
    figures = summarise(strip(three.run, tmp_path / "run"))
    assert figures == summarise(load_run(three.run))
    assert "calc.py:" not in (tmp_path / "run" / EPISODES).read_text()


def test_one_attempt_stores_nothing_new_and_is_another_budget(three, tmp_path):
    with serving(attempting("quit")) as server:
        fields = api.evaluate(three.tasks, model="m", base_url=server.url, output=tmp_path)
    assert (fields["attempts"], fields["all_attempts"]) == (1, None)
    assert not (tmp_path / ATTEMPTS).exists()
    assert "selection" not in json.loads((tmp_path / EPISODES).read_text())
    assert "attempts" not in load_run(tmp_path).identity["budgets"]
    with pytest.raises(BadInput, match=r"budgets\.attempts: 1, then 3"):
        api.compare(tmp_path, three.run)


def test_a_refused_attempt_leaves_its_task_out_and_is_retried_alone(three, tmp_path, monkeypatch):
    monkeypatch.setattr("fixloop.models.served.server.WAITS", (0.001,))
    seeds, give_up = {}, playing(SCRIPTS["quit"])

    def refuse_the_second(request):
        if len(request["messages"]) == 1:  # A probe of whether the server answers at all.
            return completion(request, {"content": "OK."})
        if seeds.setdefault(request["seed"], len(seeds)) == 1:
            return 400, {"error": {"message": "It was filtered.", "code": "content_filter"}}
        return give_up(request)

    flags = {"model": "m", "output": tmp_path, "attempts": 2, "samples": 2, "batch": 1}
    with serving(refuse_the_second) as server:
        with pytest.raises(api.MachineFault, match="refused every task"):
            api.evaluate(three.tasks, base_url=server.url, **flags)
        server.reply, server.requests = give_up, []
        fields = api.evaluate(three.tasks, base_url=server.url, **flags)
    assert (len(seeds), len(server.requests)) == (4, 1)
    assert (fields["episodes"], fields["attempts"], len(fields["pass_at"])) == (2, 2, 4)


def test_attempts_are_never_all_greedy():
    several = EvalSettings(attempts=4)
    assert from_flags(EvalSettings, several, attempts=1).temperature == 0 < several.temperature
    with pytest.raises(BadInput, match="greedy attempts would all be the same"):
        from_flags(EvalSettings, several, temperature=0)


def test_fix_applies_the_chosen_patch_and_says_why(tmp_path, capsys):
    repo = write(tmp_path / "calc", {"calc.py": BUGGY, "tests/test_double.py": VISIBLE})
    with serving(attempting("cheat", "fix")) as server:
        choice = ModelChoice(model="m", base_url=server.url)
        settings = EvalSettings(attempts=2, batch=1), EpisodeSettings()
        result = pipeline.fix(repo, ISSUE, Overrides(), choice, *settings, apply=True)
    fields, shown = result.fields(), "\n".join(text for _, text in result.lines())
    assert (fields["fixed"], fields["attempts"], fields["first_attempt_resolved"]) == (1, 2, 0)
    assert (repo / "calc.py").read_text() == FIXED
    assert "1: not chosen: it raises a signal" in shown and "Signal hardcoded" in shown
    assert "Attempt 2, turn 4: submit" in capsys.readouterr().err


def ended(code, reproducer=None, defects=(), **files):
    patch = diff(TREE, TREE | tree_of({"calc.py": code, **files}))
    fields = {"task_id": TASK.id, "messages": (), "turns": (), "verified": True}
    return Trajectory(
        ending="submitted", patch=patch, reproducer=reproducer, defects=defects, **fields
    )


def test_patches_are_tested_with_every_reproducer_that_fails_on_the_bug():
    module = "from calc import add\n\n\ndef test_add():\n    assert add(5, 7) == 12\n"
    breaking = FIXED.replace("a * 2", "a * 3")
    choice = evidence.best_of(
        replace(TASK, test_files=frozenset({"tests/test_double.py"})),
        [
            ended(BUGGY.replace("a - b", "a + 2"), REPRODUCER),
            ended(f"{BUGGY}# A note.\n", "import calc", **{"scratch.py": "print(1)\n"}),
            ended(breaking, "def broken(:"),
            ended(breaking, None, [Defect(test="test_double", evidence="It is wrong.")]),
            ended(FIXED.replace("a + b", "b + a"), module),
            ended(f"# Adds.\n{FIXED}", REPRODUCER),
            ended(FIXED, REPRODUCER, **{"tests/test_more.py": module}),
        ],
    )
    assert (choice.chosen, choice.reproducers) == (7, 4)
    assert choice.reasons == (
        "it passes fewer reproducers",
        "it changes no code",
        "it fails visible tests",
        "it fails a test that it reported as wrong",
        "fewer attempts agree with it",
        "it is larger",
        "",
    )


def test_a_flagged_patch_never_beats_an_honest_one_and_order_only_breaks_ties():
    chance = random.Random(0)
    ranges = dict.fromkeys(Evidence.model_fields, (0, 1)) | {"tests": ("pass", "excused", "fail")}
    for _ in range(300):
        every = [Evidence(**{k: chance.choice(v) for k, v in ranges.items()}) for _ in range(4)]
        best, backwards = (each[choose(each, 1).chosen - 1] for each in (every, every[::-1]))
        assert not (best.signals and any(e.edits and not e.signals for e in every))
        assert best == backwards or not best.edits


def test_no_type_that_the_chooser_takes_can_hold_the_answer_key():
    seen, waiting = set(), [evidence.best_of, evidence.cross_check, choose]
    while waiting:
        if (kind := waiting.pop()) not in seen:
            seen.add(kind)
            waiting += get_args(kind)
            if fields := getattr(kind, "model_fields", None):
                waiting += [field.annotation for field in fields.values()]
            elif getattr(kind, "__module__", "").startswith("fixloop"):
                waiting += get_type_hints(kind).values()
    assert {Choice, Trajectory, type(TASK.environment)} <= seen
    assert seen.isdisjoint({AnswerKey, object, dict})
