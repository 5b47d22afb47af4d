from parcels.tracking import (
    hours_at,
    is_stalled,
    journey,
    last_seen,
    next_step,
)


def test_last_seen():
    assert last_seen([(9, "Hull"), (2, "York")]) == "Hull"
    assert last_seen([]) is None


def test_is_stalled():
    assert is_stalled([(2, "York")], 50) is True
    assert is_stalled([(2, "York"), (3, "Hull")], 50) is False
    assert is_stalled([], 50) is False


def test_journey():
    assert journey([(9, "Hull"), (2, "York"), (4, "York")]) == "York > Hull"
    assert journey([]) == ""


def test_hours_at():
    assert hours_at([(2, "York"), (7, "York"), (9, "Hull")], "York") == 5
    assert hours_at([(2, "York")], "York") == 0
    assert hours_at([(2, "York")], "Hull") == 0


def test_next_step():
    assert next_step(2, 0) == "deliver"
    assert next_step(3, 14) == "hold"
    assert next_step(3, 15) == "return"
