import pytest

from hotel.rooms import (
    adjoining_pair,
    best_room,
    room_number,
    rooms_on_floor,
    sleeps,
)


def test_room_number():
    assert room_number(2, 1) == 201
    assert room_number(10, 99) == 1099
    with pytest.raises(ValueError):
        room_number(2, 0)
    with pytest.raises(ValueError):
        room_number(2, 100)


def test_rooms_on_floor():
    assert rooms_on_floor([204, 199, 201], 2) == [201, 204]
    assert rooms_on_floor([204], 3) == []


def test_sleeps():
    assert sleeps(2, 1, True) == 6
    assert sleeps(0, 1, False) == 1


def test_best_room():
    assert best_room({101: 4, 102: 2, 103: 1}, 2) == 102
    assert best_room({101: 4}, 5) is None


def test_adjoining_pair():
    assert adjoining_pair([107, 102, 105, 109]) == (105, 107)
    assert adjoining_pair([101, 102]) is None
