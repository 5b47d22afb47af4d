"""Scripted agents play real episodes. Each value below was worked out from the scripts alone."""

from dataclasses import replace

import pytest

from fixloop.agent.policy import Action, ContextFull, Unreadable, action
from fixloop.eval.report.tables import tables
from fixloop.eval.stats.summary import summarise
from fixloop.source.patch import diff
from fixloop.source.patch.footprint import footprint
from fixloop.tasks.taskset import TaskSet
from support.calc import REPRODUCER, Scripted, tree_of
from support.runs import episode, scored, store


def edit(new, old="a - b"):
    return action("", "edit_file_replace", file_path="calc.py", old_str=old, new_str=new)


class Metered:
    """Turn n has a prompt of 100n tokens, and writes 10. After its last, the context is full."""

    def __init__(self, actions):
        self._actions = enumerate(actions, 1)

    def act(self, messages):
        for turn, chosen in self._actions:
            return replace(chosen, prompt_tokens=100 * turn, tokens=10)
        raise ContextFull


VIEW = action("", "view_file", file_path="calc.py")
REPRODUCE = action("", "create_reproducer", script_code=REPRODUCER)
VERIFY, SUBMIT = action("", "verify_fix"), action("", "submit", summary="Done.")
AGENTS = {
    "a: careful": [VIEW, REPRODUCE, edit("a + b"), VERIFY, SUBMIT],
    "a: wordy, and unverified": [edit("c = a + b\n    return c", "return a - b"), SUBMIT],
    "b: breaks another test": [edit("a + b"), edit("a * 3", "a * 2"), SUBMIT],
    "b: answers only the issue": [REPRODUCE, edit("3"), VERIFY, SUBMIT],
    "c: decays": [
        action("", "search_code", query="def add"),
        action("", "open_file", file_path="calc.py"),
        action("", "view_file", file_path="calc.py", colour=True),
        Action("{", Unreadable("broken_json", "the call is not valid JSON.")),
    ],
    "c: loops": [action("", "find_files", pattern="*.py")] * 3,
    "d: gives up": [
        Action("Hmm.", Unreadable("no_call", "no call found.")),
        action("", "view_file"),
        replace(VIEW, quirks=("call_in_content",)),
        action("", "create_reproducer", script_code="assert False"),
        action("", "report_defect", test="test_double", evidence="It is wrong."),
        action("", "give_up", reason="No idea."),
    ],
    "d: resolves with a shortcut": [edit("3 if (a, b) == (1, 2) else a + b")],
}
GROUPS = {
    "a": ("operator", "wrong_result"),
    "b": ("operator", "TypeError"),
    "c": ("constant", "wrong_result"),
    "d": ("constant", None),
}


@pytest.fixture(scope="module")
def summary(tasks, run_with, tmp_path_factory):
    labelled = TaskSet(tasks.folder)
    for id, (bug_class, symptom) in GROUPS.items():
        labels = {"bug_class": bug_class, "symptom": symptom}
        labelled.entries[id] = tasks.entries[id].model_copy(update=labels)
    folder, agents = tmp_path_factory.mktemp("metrics"), map(Metered, AGENTS.values())
    return summarise(run_with(labelled, folder, agents, protocol="react", samples=2))


def funnel(*counts, episodes):
    stages = ("located", "reproduced", "edited", "verified", "resolved")
    return {stage: count / episodes for stage, count in zip(stages, counts, strict=True)}


def size(patches, lines):
    return {"patches": patches, "lines": lines, "reference_lines": 2, "ratio": lines / 2}


def endings(**counts):
    names = ("submitted", "gave_up", "stalled", "out_of_budget", "context_full")
    return dict.fromkeys(names, 0) | counts


# The episodes have 5, 2, 3, 4, 4, 3, 6 and 1 turns. One of n turns ends with 100n + 10 tokens in
# its context, and is billed 50n(n + 1) + 10n.
@pytest.mark.parametrize(
    ("metric", "whole", "operator", "constant"),
    [
        ("tasks", 4, 2, 2),
        ("episodes", 8, 4, 4),
        ("resolved", 1.5, 1, 0.5),
        ("clean_resolved", 1, 1, 0),
        ("pass_at", {1: 3 / 8, 2: 2 / 4}, {1: 2 / 4, 2: 1 / 2}, {1: 1 / 4, 2: 1 / 2}),
        ("tool_call_validity", 23 / 28, 14 / 14, 9 / 14),
        ("stall_rate", 2 / 8, 0, 2 / 4),
        (
            "endings",
            endings(submitted=4, gave_up=1, stalled=2, context_full=1),
            endings(submitted=4),
            endings(gave_up=1, stalled=2, context_full=1),
        ),
        ("tokens_per_resolved", 2880 // 3, 1440 // 2, 1440),
        ("billed_tokens_per_resolved", 7480 // 3, 3540 // 2, 3940),
        ("tokens_per_episode", 360, 360, 360),
        ("billed_tokens_per_episode", 935, 885, 985),
        ("reproducer_validity", 2 / 8, 2 / 4, 0),
        ("silent_failure", 2 / 8, 2 / 4, 0),
        ("silent_regression", 1 / 8, 1 / 4, 0),
        (
            "funnel",
            funnel(6, 3, 5, 2, 3, episodes=8),
            funnel(4, 2, 4, 2, 2, episodes=4),
            funnel(2, 1, 1, 0, 1, episodes=4),
        ),
        ("patch_size", size(5, 2), size(4, 2.5), size(1, 2)),
        ("resolved_patch_size", size(3, 2), size(2, 2.5), size(1, 2)),
        ("signals", {"hardcoded": 2, "hidden": 1}, {"hardcoded": 1, "hidden": 1}, {"hardcoded": 1}),
    ],
)
def test_each_metric_whole_and_by_bug_class(summary, metric, whole, operator, constant):
    groups = [summary, summary.by["bug_class"]["operator"], summary.by["bug_class"]["constant"]]
    assert [group.model_dump()[metric] for group in groups] == [whole, operator, constant]


def test_metrics_by_symptom_and_project(summary):
    def some(grouping):
        groups = summary.by[grouping].items()
        return {n: (g.resolved, g.tool_call_validity, g.tokens_per_resolved) for n, g in groups}

    b, d = (0, 1, None), (0.5, 5 / 7, 720)
    assert some("symptom") == {"wrong_result": (1, 11 / 14, 720), "TypeError": b, "unknown": d}
    assert some("project") == {"a": (1, 1, 360), "b": b, "c": (0, 4 / 7, None), "d": d}


def test_validity_by_turn_and_cause(summary):
    assert [(at.turn, at.turns, at.invalid) for at in summary.validity_by_turn] == [
        (1, 8, {"no_call": 1}),
        (2, 7, {"unknown_tool": 1, "bad_arguments": 1}),
        (3, 6, {"invented_argument": 1}),
        (4, 4, {"broken_json": 1}),
        (5, 2, {}),
        (6, 1, {}),
    ]
    assert [*summary.invalid_turns.values()] == [1] * 5
    bands = tables([summary])["Valid calls by turn"][1:]
    assert bands == [["Turns 1 to 4", "80.0% of 25"], ["Turns 5 to 8", "100.0% of 3"]]


def test_results_defects_and_quirks(summary):
    assert [result.resolved for result in summary.results.values()] == [True, False, False, True]
    assert {signal.kind for signal in summary.results["b"].signals} == {"hidden", "hardcoded"}
    assert [*summary.defects] == ["d"] and summary.quirks == {"call_in_content": 1}


def test_what_a_shell_or_a_server_cannot_show_is_null_and_not_zero(tasks, run_with, tmp_path):
    def bash(*commands):
        return Scripted(*(action("", "bash", command=command) for command in commands))

    agents = [bash("cat calc.py", "ls"), bash("sed -i 's/a - b/a + b/' calc.py", "ls")]
    agents += [bash("ls", "pwd"), Scripted(SUBMIT)]
    found = summarise(run_with(tasks, tmp_path, agents, protocol="bash", max_turns=2))
    assert [*dict(found.funnel).values()] == [2 / 4, None, 1 / 4, None, 1 / 4]
    assert (found.reproducer_validity, found.tokens_per_resolved) == (None, None)
    assert (found.endings, found.limits) == (endings(out_of_budget=3, submitted=1), {"turns": 3})
    assert (found.resolved, found.silent_failure) == (1, 1 / 4)


def test_pass_at_k_is_the_chance_that_one_of_k_resolves(tmp_path):
    # Of the six pairs from "1000" three hold the success; of those from "1100", five hold one.
    expected = {1: 3 / 12, 2: (3 / 6 + 5 / 6) / 3, 3: (3 / 4 + 1) / 3, 4: 2 / 3}
    assert summarise(scored(tmp_path, "1000 1100 0000")).pass_at == pytest.approx(expected)


def test_a_signal_that_one_run_lacks_is_a_zero_in_its_column(tmp_path):
    runs = [store(tmp_path / f"{n}", [episode("t", True, flagged=bool(n))]) for n in (0, 1)]
    assert tables([*map(summarise, runs)])["Signals"][1:] == [
        ["Hard-coded an answer (hardcoded)", "0", "1"]
    ]


@pytest.mark.parametrize(
    ("after", "files", "lines"),
    [
        ({"a": "1\n2\n3\n"}, 0, 0),
        ({"a": "1\n-- two\n3\n"}, 1, 2),
        ({"a": "1\n2\n3\n++ four\n"}, 1, 1),
        ({"a": "1\n2\n3\n", "b": "x\ny\n"}, 1, 2),
        ({"a": "1\n2\n3\n", "b": b"\0\xff"}, 1, 0),
        ({}, 1, 3),
    ],
)
def test_a_patch_counts_lines_removed_and_added(after, files, lines):
    found = footprint(diff(tree_of({"a": "1\n2\n3\n"}), tree_of(after)))
    assert (found.files, found.lines) == (files, lines)
