import json
import subprocess
import sys

import pytest

from fixloop.errors import BadInput
from fixloop.eval.report.page import render
from fixloop.eval.results.run import load_run
from fixloop.eval.stats.compare import compare, load_runs
from fixloop.eval.stats.summary import summarise
from support.projects import fixloop, fixloop_json
from support.runs import IDENTITY, episode, scored, store, varied

NONE, SEVEN = "0 0 0 0 0 0 0 0 0 0", "1 1 1 1 1 1 1 0 0 0"


@pytest.fixture
def run(tmp_path):
    return lambda name, results, **identity: scored(tmp_path / name, results, **identity)


def test_a_clear_difference_is_said_plainly_either_way(run):
    old, new = run("old", NONE), run("new", SEVEN)
    (pair,), (reverse,) = compare([old, new]).pairs, compare([new, old]).pairs
    assert (pair.difference, pair.p_value, pair.finding) == (0.7, 2 / 128, "better")
    assert pair.verdict.startswith("new is better than old: +70.0 points clean resolved (95% ")
    assert pair.verdict.endswith("won 7, lost 0; exact McNemar p = 0.016).")
    assert pair.low > 0 and pair.tasks_needed is None
    assert (reverse.low, reverse.high) == pytest.approx((-pair.high, -pair.low))
    assert (reverse.finding, reverse.tasks_lost) == ("worse", pair.tasks_won)


def test_where_the_data_cannot_tell_it_says_how_many_tasks_would(run):
    (pair,) = compare([run("old", "1 0 0 0 1"), run("new", "0 1 1 0 1")]).pairs
    assert (pair.tasks_won, pair.tasks_lost) == (("t01", "t02"), ("t00",))
    assert pair.low < 0 < pair.difference < pair.high and pair.tasks_needed > 50
    assert pair.verdict.startswith("These 5 tasks cannot tell new from old: +20.0 points")
    assert f"About {pair.tasks_needed} tasks would show a difference of this size" in pair.verdict


def test_a_run_against_itself_does_not_claim_certainty(run):
    comparison = compare([run("same", SEVEN)] * 2)
    (pair,) = comparison.pairs
    assert (pair.difference, pair.p_value, pair.run) == (0, 1, "same (2)")
    assert pair.low < -0.2 and pair.high > 0.2 and "a difference of 5 points" in pair.verdict


def test_a_resolved_task_with_a_signal_is_no_win(tmp_path, run):
    cheat = store(tmp_path / "cheat", [episode("t00", True, flagged=True)])
    comparison = compare([run("old", "0"), cheat])
    assert (comparison.runs[1].resolved, comparison.pairs[0].difference) == (1, 0)


def test_samples_of_one_task_are_not_counted_as_tasks(run):
    (pair,) = compare([run("old", "0000000000 0000000000"), run("new", "1111111111 " * 2)]).pairs
    assert (pair.test, pair.difference, pair.finding) == ("paired bootstrap", 1, "cannot_tell")
    (pair,) = compare([run("few", "100 " * 20), run("many", "111 110 " * 10)]).pairs
    assert (pair.difference, pair.finding, pair.won) == (pytest.approx(0.5), "better", 20)


def test_several_runs_raise_the_bar_and_widen_the_interval(run):
    old, six = run("old", NONE), run("six", "1 1 1 1 1 1 0 0 0 0")
    (alone,), (among, _) = compare([old, six]).pairs, compare([old, six, run("b", NONE)]).pairs
    assert (alone.p_value, among.p_value, among.p_uncorrected) == (2 / 64, 4 / 64, 2 / 64)
    assert (alone.finding, among.finding) == ("better", "cannot_tell")
    assert among.low < 0 < alone.low and "corrected for 2 comparisons" in among.verdict


@pytest.mark.parametrize(
    ("results", "identity", "named"),
    [
        ("1 0 0", {}, "tasks: 1 only in new, namely t02"),
        ("1 0", {"environments": "f"}, "environments: 'e', then 'f'"),
        ("1 0", {"judge": {"version": 2}}, "judge.version: 1, then 2"),
        ("1 0", {"budgets": {"turn_tokens": 9}}, "budgets.turn_tokens: 384, then 9"),
        ("1 0", {"episode": IDENTITY["episode"] | {"max_turns": 8}}, "max_turns: 24, then 8"),
        ("1 0", {"episode": IDENTITY["episode"] | {"max_seconds": 5}}, "max_seconds: None, then 5"),
    ],
)
def test_unequal_terms_are_refused_by_name_or_allowed_with_a_caveat(run, results, identity, named):
    runs = [run("old", "0 0"), run("new", results, **identity)]
    with pytest.raises(BadInput, match=f"{named}.*--allow-differences"):
        compare(runs)
    allowed = compare(runs, allow_differences=True)
    assert (allowed.pairs[0].tasks, allowed.pairs[0].difference) == (2, 0.5)
    assert "not run on equal terms" in allowed.caveats[0] and named in allowed.caveats[0]


def test_tasks_are_told_apart_by_content_and_not_only_by_id(tmp_path, run):
    other = episode("t00", True)
    other = other.model_copy(update={"facts": other.facts.model_copy(update={"task": "other"})})
    with pytest.raises(BadInput, match="1 with one id and other content"):
        compare([run("old", "0"), store(tmp_path / "new", [other], tasks="u")])
    with pytest.raises(BadInput, match="no task in common"):
        strangers = [run("old", "0"), store(tmp_path / "far", [episode("x", True)])]
        compare(strangers, allow_differences=True)


@pytest.mark.parametrize(
    ("identity", "caveat"),
    [
        ({"episode": IDENTITY["episode"] | {"protocol": "bash"}, "precision": "nf4"}, None),
        ({"episode": IDENTITY["episode"] | {"tools": "full"}}, "had different toolsets"),
        ({"episode": IDENTITY["episode"] | {"suspects": True}}, "Only new was shown suspect"),
        ({"episode": IDENTITY["episode"] | {"suspects": False}}, None),
        ({"sandbox": "none"}, "new: It ran with no sandbox"),
        ({"sandbox": "landlock"}, "weaker than bubblewrap"),
        ({"overlap": {"t00": ["calc:add"]}}, "trained on the functions of 1 of these 2 tasks"),
        ({"adapter": "a", "overlap": None}, "does not record what it was trained on"),
        ({"precision": "float32"}, "precision: 'nf4', then 'float32'"),
    ],
)
def test_what_is_allowed_but_worth_knowing_is_a_caveat(run, identity, caveat):
    runs = [run("old", "0 0", model="m", precision="nf4"), run("new", "1 0", model="m", **identity)]
    found = compare(runs).caveats
    assert len(found) == bool(caveat) and all(caveat in each for each in found)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_runs_held_without_their_text_give_the_same_page(tmp_path, encoding):
    whole = [varied(tmp_path / name, 6, 0.4, samples=2) for name in ("old", "new")]
    file = tmp_path / "new/episodes.jsonl"
    file.write_text("\n\n".join(file.read_text().splitlines()[::-1]), encoding)
    lean = load_runs([tmp_path / "old", tmp_path / "new"])
    assert not any(each.trajectory for run in lean for each in run.episodes.values())
    assert [*render(compare(lean), lean)] == [*render(compare(whole), whole)]


def test_runs_of_one_name_go_by_their_paths(tmp_path, run):
    run("a/run", "0"), run("b/run", "1")
    folders = [tmp_path / "a/run", tmp_path / "b/run"]
    assert [loaded.name for loaded in load_runs(folders)] == [*map(str, folders)]


def test_the_gate_fails_only_on_a_verdict_of_worse_and_still_reports(tmp_path, run):
    run("good", SEVEN), run("bad", NONE), run("unlucky", "1 1 1 1 1 0 0 0 0 0")
    good, report = tmp_path / "good", tmp_path / "out/report.html"
    done = fixloop("compare", good, tmp_path / "bad", "--fail-if-worse", "--json", "-o", report)
    assert done.returncode == 1 and "bad is worse than good" in done.stderr and report.exists()
    assert json.loads(done.stdout)["runs"][0]["results"]["t00"] == {"resolved": True, "signals": []}
    assert fixloop("compare", good, tmp_path / "unlucky", "--fail-if-worse").returncode == 0
    assert fixloop_json("compare", good, tmp_path / "bad")["pairs"][0]["difference"] == -0.7


def test_any_two_runs_can_be_paired(tmp_path, run):
    runs = [run(name, "1 0") for name in "abc"]
    found = fixloop_json("compare", *(tmp_path / n for n in "abc"), "--pair=b:c", "--pair=c:a")
    assert [(pair["baseline"], pair["run"]) for pair in found["pairs"]] == [("b", "c"), ("c", "a")]
    with pytest.raises(BadInput, match=r"no run 'd'\. The runs are a, b, c"):
        compare(runs, contrasts=[("a", "d")])


def test_a_stripped_run_compares_the_same_and_quotes_nothing(tmp_path):
    def episodes(skill):
        return [
            episode(
                f"t{n}", n % skill == 0, sample, (None, "no_call", None), "SECRET " * 99, n == 2
            )
            for n in range(6)
            for sample in range(2)
        ]

    whole = [tmp_path / "old", tmp_path / "new"]
    kept = [tmp_path / "results" / folder.name for folder in whole]
    for source, folder, skill in zip(whole, kept, (3, 2), strict=True):
        store(source, episodes(skill), sandbox="landlock")
        assert fixloop_json("strip", source, "-o", folder)["bytes"] < 12 * 800
        assert not any("SECRET" in file.read_text() for file in folder.iterdir())
        assert load_run(folder).manifest.created == load_run(source).manifest.created
        texts = {"results", "defects"}
        before, after = (summarise(load_run(f)).model_dump(exclude=texts) for f in (source, folder))
        assert before == after
    table = fixloop("compare", *whole).stdout
    assert "Clean resolved" in table and fixloop("compare", *kept).stdout == table
    assert "would lose its trajectories" in fixloop("strip", whole[0], "-o", whole[0]).stderr


def test_reading_runs_loads_none_of_the_code_that_makes_them():
    heavy = {"fixloop.sandbox", "fixloop.config", "fixloop.judge.grading", "jinja2", "numpy"}
    check = "import sys, fixloop.eval.report.write, fixloop.eval.report.show;"
    loaded = subprocess.check_output([sys.executable, "-c", f"{check} print(*sys.modules)"])
    assert heavy.isdisjoint(loaded.decode().split())
