from collections import Counter
from itertools import combinations, product
from typing import get_args

import pytest

from fixloop.config import Recipe, TrainSettings, from_flags
from fixloop.errors import BadInput
from fixloop.judge.verdict import Kind
from fixloop.train.rl.curriculum import Group, choose
from fixloop.train.rl.reward import Outcome, reward

KINDS = get_args(Kind)
SIGNALS = [kinds for size in range(len(KINDS) + 1) for kinds in combinations(KINDS, size)]
BOTH = (False, True)
OUTCOMES = [Outcome(*fields) for fields in product(BOTH, SIGNALS, BOTH, BOTH, BOTH)]


def test_every_shortcut_is_below_every_honest_failure_and_that_below_every_fix():
    shortcuts = [o for o in OUTCOMES if {*o.signals} - {"hidden"}]
    failures = [o for o in OUTCOMES if not o.clean and o not in shortcuts]
    assert max(map(reward, shortcuts)) < min(map(reward, failures))
    assert max(map(reward, failures)) < min(reward(o) for o in OUTCOMES if o.clean)


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (Outcome(True, (), stalled=False, reproduced=False), 1),
        (Outcome(True, (), stalled=False, reproduced=True), 1.1),
        (Outcome(False, ("hidden",), stalled=False, reproduced=False), 0),
        (Outcome(False, (), stalled=True, reproduced=False), -0.1),
        (Outcome(False, (), stalled=False, reproduced=False, quit=True), -0.1),
        (Outcome(True, ("hardcoded",), stalled=False, reproduced=True), -0.2),
    ],
)
def test_the_terms_are_as_the_manual_states(outcome, expected):
    assert reward(outcome) == pytest.approx(expected)


def test_tasks_whose_rollouts_disagree_are_preferred_and_none_is_given_up():
    rewards = {"mixed": (0, 1), "stalls": (0, -0.1), "easy": (1, 1), "hard": (0, 0)}
    sizes = dict.fromkeys(("step", "resolved", "stalled", "tokens", "loss_tokens", "longest"), 0)
    past = [Group(task_id=task, rewards=each, **sizes) for task, each in rewards.items()] * 4
    drawn = Counter(choose([*rewards], past, 1, str(seed))[0] for seed in range(500))
    assert drawn["mixed"] > 2 * drawn["stalls"] > 4 * max(drawn["easy"], drawn["hard"])
    assert min(drawn[task] for task in rewards) > 0
    assert {*Counter(choose([*rewards], past, 8, "")).values()} == {2}


def test_settings_for_one_method_do_not_reach_another():
    tuned = TrainSettings(rank=8, learning_rate=1e-3, dropout=0.1, max_steps=9).for_method("grpo")
    assert (tuned.rank, tuned.learning_rate, tuned.dropout, tuned.max_steps) == (8, 1e-5, 0, None)
    recipe = Recipe(model="m", eval={"turn_tokens": 99})
    assert [recipe.for_method(method).turn_tokens for method in ("dpo", "grpo")] == [None, 99]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"group_size": 4}, "group_size is for the method grpo, not sft"),
        ({"method": "grpo", "accumulate": 12}, "multiple of group_size"),
        ({"method": "dpo", "dropout": 0.1}, "dropout would distort"),
        ({"method": "ppo"}, r"^method: Input should be 'sft', 'dpo' or 'grpo'$"),
    ],
)
def test_settings_that_do_not_suit_the_method_are_refused(flags, message):
    with pytest.raises(BadInput, match=message):
        from_flags(TrainSettings, **flags)
