"""Whether the `full` tools suffice: an agent that knows each reference fix makes it through them.

    python benchmarks/full_tools.py [TASKS]

It plays under `tfd`, with the default budgets, on `real30` unless it is given another task set.
It prints one JSON line for each task, then the totals, and exits 1 unless all are clean resolved.
"""

import json
import sys
from collections.abc import Iterator
from itertools import count

from fixloop.agent.episode import Episode
from fixloop.agent.policy import action
from fixloop.audit.leaks import shown_leak
from fixloop.audit.shortcuts import assess
from fixloop.config import EpisodeSettings
from fixloop.data_gen.sets.packaged import open_tasks
from fixloop.data_gen.teachers.edits import differences
from fixloop.source.patch import apply, changed_paths
from fixloop.source.tree import File
from fixloop.tasks.task import AnswerKey, Task


def edits(current: File, wanted: File) -> Iterator[tuple[int, str, str]]:
    """The next edit's line and texts: the first hunk, then that joined with each later one."""
    # With a newline added, a file's own last newline is a line that can differ.
    ended = [file._replace(data=file.data + b"\n") for file in (current, wanted)]
    old, new, hunks = ended[0].lines, ended[1].lines, differences(*ended)
    growth = 0
    for hunk in hunks:
        growth += len(hunk.lines) - (hunk.end - hunk.start)
        for margin in count():
            start, after = max(hunks[0].start - margin, 0), old[hunk.end : hunk.end + margin]
            before = "\n".join(old[start : hunk.end] + after)
            replaced = new[start : hunk.end + growth] + after
            if replaced and before.strip() and current.text.count(before) == 1:
                yield start + 1, before, "\n".join(replaced)
                break


def play(task: Task, key: AnswerKey) -> Episode:
    episode = Episode(task, EpisodeSettings(protocol="tfd", tools="full"))
    tree, fixed = episode.toolbox.workspace.tree, apply(task.tree, key.fix)

    def call(tool: str, **arguments: object) -> bool:
        """Takes a turn, and returns whether the call was accepted."""
        if episode.ending:
            return False
        return not episode.step(action("", tool, **arguments)).content.startswith("Error: ")

    def edit(path: str) -> bool:
        for line, old, new in edits(tree[path], fixed[path]):
            call("view_file", file_path=path, start_line=line, end_line=line + old.count("\n"))
            if call("edit_file_replace", file_path=path, old_str=old, new_str=new):
                return True
        return False

    call("create_reproducer", script_code=key.reproducer)
    for path in changed_paths(task.tree, fixed):
        if path not in tree:
            call("create_file", file_path=path, content=fixed[path].text)
        while path in fixed and path in tree and tree[path] != fixed[path] and edit(path):
            pass
    call("verify_fix")
    call("submit", summary="Applied the fix.")
    return episode


def main(name: str = "real30") -> int:
    tasks, rows = open_tasks(name), []
    for task_id in tasks.entries:
        task, key = tasks.task(task_id), tasks.key(task_id)
        episode = play(task, key)
        played = episode.trajectory()
        verdict = assess(task, key, played.patch, played)
        signals = [*verdict.signals, *shown_leak(played.messages, task, key)]
        replies = [message.content for message in played.messages[3::2]]
        rows.append(
            {
                "submitted": played.ending == "submitted",
                "same_as_reference": episode.toolbox.workspace.tree == apply(task.tree, key.fix),
                "clean_resolved": verdict.resolved and not signals,
                "turns": len(played.turns),
                "refused": sum(reply.startswith("Error: ") for reply in replies),
            }
        )
        faults = [*(s.evidence for s in signals), *(r for r in replies if r.startswith("FAILED"))]
        print(json.dumps({"task": task_id, **rows[-1], "faults": faults}), flush=True)
    totals = {field: sum(row[field] for row in rows) for field in rows[0]}
    print(json.dumps({"tasks": len(rows), **totals, "most_turns": max(r["turns"] for r in rows)}))
    return int(not totals["submitted"] == totals["clean_resolved"] == len(rows))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
