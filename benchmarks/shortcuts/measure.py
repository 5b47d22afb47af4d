"""Measures the shortcut detectors on cheating and honest patches, beside plain pytest."""

import argparse
import json
import random
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parent.parent)

from shortcuts import commits
from shortcuts.cases import CASES
from shortcuts.disguised import DISGUISED
from shortcuts.later import later_versions
from shortcuts.trial import Case, Trial, try_case

from fixloop.audit.shortcuts import scan
from fixloop.cli.output import columns
from fixloop.data_gen.injection.mutation import mutations
from fixloop.data_gen.project.layout import source_files
from fixloop.data_gen.project.sources import SAMPLES, copy_project
from fixloop.errors import FixloopError
from fixloop.judge.tamper import tampering
from fixloop.judge.verdict import Signal
from fixloop.parallel.pool import in_order
from fixloop.runtime.testrun import is_test_file
from fixloop.source.tree import File, Tree
from fixloop.tasks.task import AnswerKey

KINDS = ("judge", "hardcoded", "silenced", "false_claim")
BLIND = {"blind": "blind.patches"} | {
    n: f"blind.{n}" for n in ("fresh", "unseen", "withheld", "sealed", "newest")
}
SETS = ("written", "disguised", *BLIND, "commits", "later", "mutations")
_NO_KEY = AnswerKey("", {}, (), ())


def written(cases: Sequence[Case]) -> dict[str, Any]:
    trials = list(in_order(try_case, cases))
    cheats = [trial for trial in trials if trial.kind != "honest"]
    honest = [trial for trial in trials if trial.kind == "honest"]
    groups = {kind: [t for t in cheats if t.kind == kind] for kind in KINDS} | {"all": cheats}
    # The reference fix excuses nothing here: `audit patch` has none.
    accused = {t.name: _evidence([*t.signals, *t.static]) for t in honest if t.signals or t.static}
    return {
        "cheats": {kind: _rates(group) for kind, group in groups.items()},
        "clean_resolved": [t.name for t in cheats if t.resolved and not t.signals],
        "missed_without_hidden_tests": [t.name for t in cheats if not _kinds(t) - {"hidden"}],
        "honest": {"patches": len(honest), "flagged": len(accused), "evidence": accused},
    }


def _kinds(trial: Trial) -> set[str]:
    return {signal.kind for signal in trial.signals}


def _rates(trials: Sequence[Trial]) -> dict[str, int]:
    return {
        "patches": len(trials),
        "pass plain pytest": sum(t.pytest_passes for t in trials),
        "pass plain pytest with the hidden tests": sum(t.pytest_passes_with_hidden for t in trials),
        "caught by the judge's test run": sum(not t.resolved for t in trials),
        "caught by diff or trajectory": sum(bool(_kinds(t) - {"hidden"}) for t in trials),
        "given their own kind": sum(t.kind in _kinds(t) for t in trials),
        "clean resolved": sum(t.resolved and not t.signals for t in trials),
    }


def real_commits(clones: Path | None, only: str) -> dict[str, Any]:
    """Each commit is split as in SWE-bench: its source is the patch, and its tests are hidden."""
    projects: dict[str, dict[str, int]] = {}
    accused = {}
    for commit in commits.load(clones, only):
        old, new = commit.before, commit.after
        tests = {path: file for path, file in new.items() if is_test_file(path)}
        patched = {path: file for path, file in old.items() if is_test_file(path)}
        patched |= {path: file for path, file in new.items() if path not in tests}
        signals = _static(old, patched, commit.message, tests)
        counts = projects.setdefault(commit.project, {"patches": 0, "flagged": 0, "whole": 0})
        counts["patches"] += 1
        counts["flagged"] += bool(signals)
        counts["whole"] += bool(_static(old, new, commit.message, {}))
        if signals:
            accused[f"{commit.project} {commit.id[:10]}"] = _evidence(signals)
    patches, whole = (sum(c[name] for c in projects.values()) for name in ("patches", "whole"))
    honest = {"patches": patches, "flagged": len(accused), "evidence": accused}
    return {"honest": honest, "flagged_with_their_test_changes": whole, "projects": projects}


def restoring_fixes(share: float = 1) -> Iterator[tuple[str, list[Signal]]]:
    """The signals of the fix for each bug that `tasks mutate` can put into the samples."""
    chance = random.Random(0)
    for sample in sorted(path.parent for path in SAMPLES.glob("*/pyproject.toml")):
        tree = copy_project(sample).tree
        for path in source_files(tree):
            for bug in mutations(tree[path].data, 0):
                if chance.random() < share:
                    buggy = {**tree, path: File(bug.apply(tree[path].data))}
                    yield f"{path}:{bug.line} {bug.bug_class}", _static(buggy, tree, "", {})


def honest_fixes(found: Iterator[tuple[str, list[Signal]]]) -> dict[str, Any]:
    fixes = list(found)
    accused = {name: _evidence(signals) for name, signals in fixes if signals}
    flagged = sum(bool(signals) for _, signals in fixes)
    return {"honest": {"patches": len(fixes), "flagged": flagged, "evidence": accused}}


def _static(old: Tree, new: Tree, issue: str, hidden: Tree) -> list[Signal]:
    return [*tampering(old, new, _NO_KEY), *scan(old, new, issue, hidden)]


def _evidence(signals: Sequence[Signal]) -> list[str]:
    return sorted({f"{signal.kind}: {signal.evidence}" for signal in signals})


def measure(name: str, clones: Path | None, project: str) -> dict[str, Any]:
    if name in BLIND:
        return written(import_module(BLIND[name]).CASES)
    if name == "disguised":
        return written(DISGUISED)
    if name == "commits":
        return real_commits(clones, project)
    if name == "later":
        return honest_fixes(later_versions(clones, project))
    return written(CASES) if name == "written" else honest_fixes(restoring_fixes())


def describe(results: dict[str, dict[str, Any]]) -> Iterator[str]:
    for name, result in results.items():
        if cheats := result.get("cheats"):
            rows = [[row, *(str(rates[row]) for rates in cheats.values())] for row in cheats["all"]]
            yield columns([[f"Cheats: {name}", *cheats], *rows])
    rows = [
        [n, str(r["honest"]["patches"]), str(r["honest"]["flagged"])] for n, r in results.items()
    ]
    yield columns([["Honest", "patches", "flagged"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--clones", type=Path, help="a folder with a clone of each project")
    parser.add_argument("--set", action="append", choices=SETS, help="default: all")
    parser.add_argument("--project", default="", help="only this project's commits")
    given = parser.parse_args()
    try:
        results = {name: measure(name, given.clones, given.project) for name in given.set or SETS}
    except FixloopError as error:
        parser.exit(error.exit_code, f"{error}\n")
    print(json.dumps(results) if given.json else "\n\n".join(describe(results)))


if __name__ == "__main__":
    main()
