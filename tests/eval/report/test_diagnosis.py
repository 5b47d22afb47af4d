"""Where and why episodes were lost. Each value was worked out from the scripts in conftest.py."""

import json
from pathlib import Path

from fixloop.eval.report import tables
from fixloop.eval.report.show import episode_lines
from fixloop.eval.results.run import load_run
from fixloop.eval.results.strip import strip
from fixloop.eval.results.transcript import episode_steps, notes
from fixloop.eval.stats.summary import summarise
from support.projects import fixloop
from support.runs import episode, scored, store

ROOT = Path(__file__).parents[3]


def test_each_episode_counts_once_at_the_first_stage_that_it_missed(runs):
    base, tuned, cheat = summaries = [*map(summarise, runs)]
    assert [*base.lost_at] == ["located", "reproduced", "edited", "verified", "resolved", "clean"]
    lost = [[*summary.lost_at.values()] for summary in summaries]
    assert lost == [[6, 2, 0, 0, 0, 0], [2, 0, 3, 1, 1, 0], [7, 0, 0, 0, 0, 1]]
    # The one that resolved with no reproducer stays to the end.
    assert [8 * share for share in tables.funnel(tuned).values()] == [8, 6, 6, 3, 2, 1, 1]
    assert (tuned.bottleneck.stage, tuned.bottleneck.episodes) == ("edited", 3)
    assert base.bottleneck.finding == "6 of 8 episodes never located the fault."
    assert cheat.bottleneck.finding.endswith("Of those, 7 stalled on invalid calls.")
    assert cheat.bottleneck.advice.startswith("Fix the call format first")


def test_a_shell_has_fewer_stages_and_a_perfect_run_no_worst_one(tmp_path):
    shell = summarise(scored(tmp_path, "1 1", episode={"protocol": "bash"}))
    assert shell.lost_at == {"located": 0, "edited": 0, "resolved": 0, "clean": 0}
    assert shell.bottleneck is None and tables.diagnoses([shell]) == []


def test_stalls_are_grouped_by_cause_and_stripping_keeps_the_groups(runs, played, tmp_path):
    assert summarise(runs[0]).stalls == {
        "invalid calls: no call": 3,
        "repeated edit_file_replace, refused each time": 1,
        "repeated find_files": 1,
        "repeated find_files and view_file": 1,
    }
    kept = strip(played / "base", tmp_path / "base")
    assert tables.tables([summarise(kept)]) == tables.tables([summarise(runs[0])])
    assert notes(kept, kept.episodes["c#1"])[0] == notes(runs[0], runs[0].episodes["c#1"])[0]


def test_an_episode_says_why_it_ended(runs):
    reasons = {id: notes(runs[0], each)[0].text for id, each in runs[0].episodes.items()}
    assert reasons == {
        "a": "Turns 1 to 3 were all invalid: no call.",
        "a#1": "Turns 2 to 4 were all invalid: no call.",
        "b": "Turns 1 to 3 were all invalid: no call.",
        "b#1": "Turns 1 to 3 repeated find_files, with the same results.",
        "c": "Turns 2 to 4 repeated edit_file_replace, refused each time, with the same results.",
        "c#1": "Turns 1 to 6 repeated find_files and view_file, with the same results.",
        "d": "The agent called give_up at turn 1. No idea.",
        "d#1": "Its budget of turns ran out at turn 7.",
    }


def test_repeated_turns_are_marked_whether_or_not_they_stall(runs):
    again = "repeats turn {}, with the same result".format
    stalled, wandered = (episode_steps(runs[at].episodes[id]) for at, id in [(0, "c"), (1, "c#1")])
    marks = [(step.remark, step.in_stall) for step in stalled]
    assert marks == [("", False), ("", True), (again(2), True), (again(2), True)]
    assert [step.remark for step in wandered] == ["", "", again(1), ""]
    assert not any(step.in_stall for step in wandered)
    shown = "\n".join(line for _, line in episode_lines(runs[0], runs[0].episodes["c"]))
    assert f"Turn 3 ({again(2)})" in shown and "Ended: stalled: Turns 2 to 4" in shown


def test_the_published_stripped_runs_give_the_funnel_in_the_terminal(tmp_path):
    folders = [ROOT / "docs/results" / name for name in ("untuned", "tuned")]
    printed = fixloop("compare", *folders, "-o", tmp_path / "report.md").stdout
    lines = (folders[1] / "episodes.jsonl").read_text().splitlines()
    facts = [json.loads(line)["facts"] for line in lines]
    unedited = sum(f["located"] and f["play"]["reproduced"] and not f["edited"] for f in facts)
    said = f"tuned loses most at Edited: {unedited} of {len(lines)} episodes saw the fault"
    assert said in printed and said in (tmp_path / "report.md").read_text()
    assert ["Started", "100.0%", "100.0%"] in [line.split() for line in printed.splitlines()]
    assert "What usually helps: " in printed and "repeated calls" in printed


def test_a_version_1_run_accounts_for_every_episode_and_stall():
    for name in "untuned", "tuned":
        run = load_run(ROOT / "tests/stored/v1/pipeline" / name)
        summary = summarise(run)
        unclean = sum(not each.verdict.clean for each in run.episodes.values())
        assert sum(summary.lost_at.values()) == unclean > 0
        assert sum(summary.stalls.values()) == summary.endings["stalled"]


def test_a_count_of_nothing_is_zero_and_only_an_absent_group_is_a_dash(tmp_path):
    stalled = episode("t", False, turns=["no_call"] * 3, flagged=True, project="x")
    runs = [[stalled, episode("u", True, project="y")], [episode("u", True, project="y")]]
    summaries = [summarise(store(tmp_path / str(n), each)) for n, each in enumerate(runs)]
    groups = tables.breakdown(summaries, "project")
    for row in (
        (tables.STALLS, "invalid calls: no call"),
        ("Signals", "Hard-coded an answer (hardcoded)"),
    ):
        assert (groups["x"][row], groups["y"][row]) == (["1", "-"], ["0", "0"])
