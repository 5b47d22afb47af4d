import pytest

from garden.weather import (
    degree_days,
    last_frost,
    light_level,
    plants_to_cover,
    ripening_day,
)


def test_degree_days():
    assert degree_days(12, 21, 10) == 6.5
    assert degree_days(5, 15, 10) == 0
    assert degree_days(2, 8, 10) == 0


def test_ripening_day():
    assert ripening_day([4, 6, 5], 10) == 2
    assert ripening_day([4, 6], 11) is None


def test_last_frost():
    assert last_frost([-2, 3, 0, 4]) == 3
    assert last_frost([1, 5]) is None


def test_plants_to_cover():
    assert plants_to_cover({"basil": 10, "kale": -8}, 4) == ["basil"]
    assert plants_to_cover({"basil": 10}, 10) == []


@pytest.mark.parametrize(
    "hours, expected",
    [(2, "shade"), (3, "part shade"), (5, "part shade"), (6, "full sun")],
)
def test_light_level(hours, expected):
    assert light_level(hours) == expected
