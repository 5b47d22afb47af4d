"""Turns that are sampled again, in real episodes."""

from dataclasses import replace

import pytest

from fixloop.agent.episode import roll_out
from fixloop.agent.policy import Action, ContextFull, Unreadable, action
from fixloop.agent.resampling import ResamplingPolicy
from fixloop.config import EpisodeSettings
from support.calc import KEY, REPRODUCER, TASK

NO_CALL = Action("Hello.", Unreadable("no_call", "write one call."))
REPRODUCE = action("", "create_reproducer", script_code=REPRODUCER)
PASSING = action("", "create_reproducer", script_code="pass")
VIEW = action("", "view_file", file_path="calc.py")
VERIFY, SUBMIT = action("", "verify_fix"), action("", "submit", summary="Done.")


def edit(old, new):
    return action("", "edit_file_replace", file_path="calc.py", old_str=old, new_str=new)


FIX, WRONG, UNDO = edit("a - b", "a + b"), edit("a - b", "a * b"), edit("a * b", "a - b")


class Samples:
    """Gives its actions in order, whatever is asked, at ten tokens each."""

    def __init__(self, actions):
        self.actions, self.draws = iter(actions), []

    def act(self, messages, draw=0):
        self.draws.append(draw)
        if (sample := next(self.actions, None)) is ContextFull:
            raise ContextFull
        return sample and replace(sample, prompt_tokens=100, tokens=10)


def played(*actions, most=9, **settings):
    policy = ResamplingPolicy(samples := Samples(actions), most)
    return roll_out(TASK, policy, EpisodeSettings(**settings)), samples.draws


@pytest.mark.parametrize("tools", ["full", "compact"])
def test_a_wrong_fix_is_not_made_twice(tools):
    start = [REPRODUCE, WRONG, VERIFY, UNDO]
    trajectory, draws = played(*start, WRONG, edit("a", "a"), FIX, VERIFY, SUBMIT, tools=tools)
    assert (trajectory.ending, trajectory.patch) == ("submitted", KEY.fix)
    assert draws == [0, 0, 0, 0, 0, 1, 2, 0, 0]
    turn = trajectory.turns[4]
    assert (turn.discarded, turn.written, turn.billed) == ((10, 10), 30, 330)


@pytest.mark.parametrize(
    "actions",
    [
        [VIEW, VIEW],
        [VIEW, replace(VIEW, thought="Other words.")],
        [NO_CALL, VIEW, NO_CALL],
        [PASSING, REPRODUCE, PASSING],
        [REPRODUCE, WRONG, VERIFY, VIEW, VERIFY],
        [REPRODUCE, edit("nowhere", "x"), VIEW, edit("nowhere", "x")],
    ],
    ids=range(6),
)
def test_a_repeat_is_discarded(actions):
    trajectory, draws = played(*actions)
    assert len(trajectory.turns) == len(actions) - 1 and draws[-1] == 1


@pytest.mark.parametrize(
    "actions",
    [
        [NO_CALL, replace(NO_CALL, thought="Hello again.")],
        [action("", "edit_file_replace")],
        [FIX, REPRODUCE, FIX],
        [REPRODUCE, FIX, SUBMIT, VERIFY, SUBMIT],
        [REPRODUCE, VIEW, WRONG, VIEW, VERIFY, edit("a * b", "a + b"), VERIFY],
    ],
    ids=range(5),
)
def test_a_turn_that_may_show_something_new_is_kept(actions):
    trajectory, draws = played(*actions)
    assert len(trajectory.turns) == len(actions) and not any(draws)


def test_an_agent_that_has_spent_its_samples_can_stall():
    trajectory, _ = played(*[VIEW] * 9, most=4)
    assert trajectory.ending == "stalled"
    assert [len(turn.discarded) for turn in trajectory.turns] == [0, 4, 0]


def test_discarded_samples_count_toward_the_token_budget():
    trajectory, _ = played(VIEW, VIEW, VIEW, REPRODUCE, FIX, max_tokens=40)
    assert (trajectory.limit, len(trajectory.turns)) == ("tokens", 2)


def test_a_sample_that_overflows_the_context_does_not_end_the_episode():
    trajectory, _ = played(VIEW, VIEW, ContextFull, REPRODUCE)
    assert len(trajectory.turns) == 3 and trajectory.reproduced
