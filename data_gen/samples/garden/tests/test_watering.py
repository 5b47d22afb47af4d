import pytest

from garden.watering import (
    days_since_rain,
    drip_minutes,
    fill_barrel,
    should_water,
    water_needed,
)


def test_water_needed():
    assert water_needed(25, [4, 6]) == 15
    assert water_needed(25, [25]) == 0
    assert water_needed(25, [40]) == 0


def test_should_water():
    assert should_water(9, True) is True
    assert should_water(10, True) is False
    assert should_water(29, False) is True
    assert should_water(30, False) is False


def test_days_since_rain():
    assert days_since_rain([0, 5, 0, 0]) == 2
    assert days_since_rain([0, 1]) == 0
    assert days_since_rain([]) == 0


def test_fill_barrel():
    assert fill_barrel(20, 30, 100) == (50, 0)
    assert fill_barrel(70, 30, 100) == (100, 0)
    assert fill_barrel(90, 30, 100) == (100, 20)


def test_drip_minutes():
    assert drip_minutes(10, 5, 4) == 30
    assert drip_minutes(1, 7, 1) == 9
    with pytest.raises(ValueError):
        drip_minutes(10, 0, 4)
