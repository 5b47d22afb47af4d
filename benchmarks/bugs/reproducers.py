"""The share of injected bugs that get a proven standalone reproducer, on a seeded sample.

    python benchmarks/bugs/reproducers.py [--bugs N] [PROJECT...]

Candidates are drawn in turn from each class, from all statements that the tests run. A bug is a
candidate that breaks tests and is not a hang or a mass failure.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

from fixloop.config import BUG_CLASSES, MutateSettings
from fixloop.data_gen.injection.candidates import Candidate
from fixloop.data_gen.injection.inject import NO_REPRODUCER, UNSTABLE, Injector, Made
from fixloop.data_gen.project import sources
from fixloop.data_gen.project.baseline import Baseline, measure
from fixloop.tasks.taskset import RejectedTask

RELEASES = {
    "boltons": "25.0.0",
    "cachetools": "6.2.0",
    "humanize": "4.12.3",
    "inflection": "0.5.1",
    "marshmallow": "4.0.0",
    "more-itertools": "10.7.0",
    "parse": "1.20.2",
    "semver": "3.0.4",
    "sqlparse": "0.5.3",
    "tabulate": "0.9.0",
    "tinydb": "4.8.2",
    "toolz": "1.0.0",
}
NOT_BUGS = ("no test fails", "the tests hang", "too many tests", "it does not compile", "it breaks")


def sample(
    baseline: Baseline, bugs: int, seed: int
) -> Iterator[tuple[Candidate, Made | RejectedTask]]:
    settings = MutateSettings(sources=(baseline.project.source,), seed=seed, mix="easy")
    injector = Injector(baseline, "", settings)
    found = injector.candidates()
    by_class = ([each for each in found if each.bug_class == name] for name in BUG_CLASSES)
    drawn = (each for turn in zip_longest(*by_class) for each in turn if each)
    while bugs and (batch := list(islice(drawn, bugs))):
        for candidate, result in zip(batch, injector.attempt(batch), strict=True):
            if isinstance(result, Made) or not result.reason.startswith(NOT_BUGS):
                bugs -= 1
                yield candidate, result


def tally(results: list[tuple[Candidate, Made | RejectedTask]]) -> Counter[str]:
    counts = Counter[str]()
    for candidate, result in results:
        counts["bugs"] += 1
        if isinstance(result, RejectedTask):
            counts["reproducers"] += result.reason not in (NO_REPRODUCER, UNSTABLE)
            counts[f"dropped: {result.reason}"] += 1
            continue
        counts.update(["reproducers", "tasks", f"symptom: {result.entry.symptom}"])
        counts["beyond_issue"] += bool(result.entry.beyond_issue)
        if aim := candidate.mutations[0].aim:
            counts.update(aimed=1, hit=int(aim == result.entry.symptom))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=list(RELEASES))
    parser.add_argument("--bugs", type=int, default=20, help="For each project.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    total = Counter[str]()
    for project in arguments.projects:
        source = f"pypi:{project}=={RELEASES[project]}"
        name, tree = sources.fetch(source)
        baseline = measure(tree, name, source=source)
        counts = tally([*sample(baseline, arguments.bugs, arguments.seed)])
        print(f"{project}: {counts['reproducers']} of {counts['bugs']}", flush=True)
        total += counts
    print(json.dumps(dict(sorted(total.items())), indent=1))


if __name__ == "__main__":
    main()
