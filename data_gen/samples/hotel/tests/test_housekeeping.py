import pytest

from hotel.housekeeping import (
    cleaning_minutes,
    cleaning_order,
    needs_linen,
    share_work,
    towels_for,
)


def test_needs_linen():
    assert needs_linen(3, False) is True
    assert needs_linen(4, False) is False
    assert needs_linen(0, False) is False
    assert needs_linen(1, True) is True


def test_cleaning_minutes():
    assert cleaning_minutes(2, True) == 40
    assert cleaning_minutes(1, False) == 15


def test_cleaning_order():
    assert cleaning_order([102, 204, 101], [204], []) == [204, 101, 102]
    assert cleaning_order([101], [], [101]) == []


def test_share_work():
    assert share_work([15, 40, 20], 2) == [40, 35]
    assert share_work([15, 20], 1) == [35]
    with pytest.raises(ValueError):
        share_work([15], 0)


def test_towels_for():
    assert towels_for(3, False) == {"bath": 3, "hand": 2}
    assert towels_for(2, True) == {"bath": 2, "hand": 1, "pool": 2}
