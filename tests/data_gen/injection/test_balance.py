import random
from collections import Counter

import pytest

from fixloop.config import BUG_CLASSES
from fixloop.data_gen.injection.balance import Balance
from fixloop.data_gen.injection.candidates import Candidate
from fixloop.data_gen.injection.mutation import Mutation
from fixloop.tasks.taskset import Entry

TEXTS = dict.fromkeys(("issue", "setup", "fix", "reproducer"), "")


def project(name, chance):
    """A few functions have most of the sites, as in real code. One site in thirty is aimed."""
    found = []
    for number in range(1500):
        function = f"f{int(40 * chance.random() ** 3)}"
        aim = "ZeroDivisionError" if chance.random() < 1 / 30 else None
        (bug_class,) = chance.choices(BUG_CLASSES, range(2, 12))
        bug = Mutation(bug_class, function, 1, 0, 0, b"", aim)
        found.append(Candidate(f"{name}-{number}", "m.py", (bug,)))
    pairs = zip(found[:300], found[300:], strict=False)
    return found + [Candidate(f"{a.id}+", "m.py", a.mutations + b.mutations) for a, b in pairs]


def entry_of(name, candidate, failing=()):
    symptom = candidate.mutations[0].aim or "wrong_result"
    about = {"bug_class": candidate.bug_class, "functions": candidate.functions, "symptom": symptom}
    return Entry(id=candidate.id, project=name, hidden=(), fail_to_pass=failing, **about, **TEXTS)


def play(seed, count, share=0.0):
    chance = random.Random(seed)
    balance, kept = Balance([project("a", chance), project("b", chance)], share), []
    while balance.total < count:
        pick = balance.next()
        assert pick in [*balance.likely(1, ())]
        entry = entry_of(str(pick.project), pick.candidate) if chance.random() < 0.6 else None
        balance.record(pick, entry)
        kept += [entry] if entry else []
    return kept


@pytest.mark.parametrize("seed", range(3))
def test_classes_projects_and_functions_are_balanced_and_a_rare_symptom_is_sought(seed):
    kept = play(seed, 60)
    assert {*Counter((entry.bug_class, entry.project) for entry in kept).values()} == {3}
    assert max(Counter((entry.project, entry.functions) for entry in kept).values()) <= 2
    assert sum(entry.symptom == "ZeroDivisionError" for entry in kept) >= 3


@pytest.mark.parametrize(("share", "pairs"), [(0, 0), (0.25, 5), (1, 20)])
def test_the_share_of_two_bug_tasks_is_met(share, pairs):
    assert sum(entry.bug_class == "two_bugs" for entry in play(0, 20, share)) == pairs


def test_a_bug_that_fails_the_same_tests_in_the_same_way_is_a_duplicate():
    balance = Balance([project("a", random.Random(0))], 0)
    pick = balance.next()
    balance.record(pick, entry_of("a", pick.candidate, ("t1",)))
    assert balance.repeated_by(entry_of("a", pick.candidate, ("t1",))) == pick.candidate.id
    assert not balance.repeated_by(entry_of("a", pick.candidate, ("t1", "t2")))
