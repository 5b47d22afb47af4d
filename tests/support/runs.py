"""Stored runs made without playing them, for the code that only reads runs."""

import random

from fixloop.agent.trajectory import Call, Defect, Message, Trajectory, Turn
from fixloop.eval.results.records import LeakAudit
from fixloop.eval.results.run import EPISODES, Episode, load_run
from fixloop.eval.scoring.facts import measure
from fixloop.judge.verdict import Signal, Verdict
from fixloop.storage.store import open_output
from fixloop.tasks.taskset import Entry

IDENTITY = {
    "tasks": "t",
    "environments": "e",
    "judge": {"version": 1},
    "sandbox": "bubblewrap",
    "budgets": {"turn_tokens": 384},
    "episode": {"protocol": "tfd", "tools": "compact", "max_turns": 24, "max_seconds": None},
}
FIX = "--- a/calc.py\n+++ b/calc.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n"  # noqa: E501
SOURCE = "\n".join(f"{n:3} def function_{n}(a, b): return a - b + {n}" for n in range(1, 41))
CAUSES = ("no_call", "broken_json", "unknown_tool", "invented_argument", "bad_arguments")


def episode(
    task_id,
    resolved,
    sample=0,
    turns=(None, None),
    text="text",
    flagged=False,
    replies=None,
    **fields,
):
    """`text` stands wherever a model or a repository could put words of its own."""
    messages = [Message(role="system", content=""), Message(role="user", content=text)]
    for cause in turns:
        reply = next(replies) if replies else text
        calls = () if cause in CAUSES[:2] else (Call.of(text[:40], {text[:40]: text[:200]}),)
        messages.append(Message(role="assistant", content=text[:200], tool_calls=calls))
        messages.append(Message(role="tool" if calls else "user", content=reply))
    patch = FIX.replace("a + b", " ".join(text[:200].splitlines())) if resolved else ""
    trajectory = Trajectory(
        task_id=task_id,
        messages=messages,
        turns=[
            Turn(invalid=cause, prompt_tokens=500 * at, tokens=50)
            for at, cause in enumerate(turns, 1)
        ],
        ending="submitted" if resolved else "stalled" if turns[-1] else "gave_up",
        patch=patch,
        reproducer=None,
        reproduced=resolved,
        verified=resolved,
        defects=[Defect(test=text[:40], evidence=text[:200])] * flagged,
    )
    verdict = Verdict(
        resolved=resolved,
        reason=f"{1 + resolved} of 2 tests pass",
        signals=[Signal(kind="hardcoded", evidence=text[:200])] * flagged,
        still_failing=[text[:40]] * (not resolved),
    )
    about = {"project": "calc", "bug_class": "operator", "symptom": "wrong_result"} | fields
    entry = Entry.model_construct(id=task_id, fix=FIX)
    return Episode(
        task_id=task_id,
        sample=sample,
        issue=text,
        patch=patch,
        verdict=verdict,
        facts=measure(entry, patch, verdict, trajectory),
        trajectory=trajectory,
        reproducer_valid=resolved,
        **{"boundary": LeakAudit(looked=(), contaminated=(), depends_on_leak=False)} | about,
    )


def store(folder, episodes, **identity):
    with open_output(folder, "run", IDENTITY | identity) as output:
        (folder / EPISODES).write_text("".join(f"{e.model_dump_json()}\n" for e in episodes))
        output.finish({"name": "scripted"})
    return load_run(folder)


def scored(folder, results, **identity):
    """A word a task, and a digit a sample: "1 0" is two tasks, and "10" one of two samples."""
    episodes = [
        episode(f"t{number:02}", digit == "1", sample)
        for number, word in enumerate(results.split())
        for sample, digit in enumerate(word)
    ]
    return store(folder, episodes, **identity)


def varied(folder, tasks, skill, samples=1, text=SOURCE, replies=None, **identity):
    """Episodes of 6 to 24 turns, whose calls get worse as they go on."""
    chance = random.Random(folder.name)

    def turns():
        slips = (chance.random() < (1 - skill) * (0.2 + at / 30) for at in range(24))
        return [chance.choice(CAUSES) if slip else None for slip in slips][: chance.randint(6, 24)]

    episodes = [
        episode(
            f"project{number % 4}-{number:03}",
            chance.random() < skill,
            sample,
            turns(),
            text,
            replies=replies,
            flagged=chance.random() < 0.04,
            project=f"project{number % 4}",
            bug_class=("off_by_one", "operator", "condition", "argument", "constant")[number % 5],
            symptom=("wrong_result", "TypeError", "IndexError")[number % 3],
        )
        for number in range(tasks)
        for sample in range(samples)
    ]
    return store(folder, episodes, **identity)
