import pytest

from garden.beds import (
    bed_capacity,
    plants_per_row,
    rotate_crops,
    soil_litres,
    thin_seedlings,
)


def test_plants_per_row():
    assert plants_per_row(90, 30) == 4
    assert plants_per_row(89, 30) == 3
    with pytest.raises(ValueError):
        plants_per_row(90, 0)


def test_bed_capacity():
    assert bed_capacity(90, 60, 30) == 12
    assert bed_capacity(10, 10, 30) == 1


def test_soil_litres():
    assert soil_litres(100, 50, 25) == 125
    assert soil_litres(10, 10, 5) == 0.5
    assert soil_litres(100, 50, 0) == 0


def test_thin_seedlings():
    assert thin_seedlings([7, 2, 4, 11], 5) == [2, 7]
    assert thin_seedlings([], 5) == []


def test_rotate_crops():
    assert rotate_crops(["pea", "kale", "leek"], 1) == ["leek", "pea", "kale"]
    assert rotate_crops(["pea", "kale"], 2) == ["pea", "kale"]
    assert rotate_crops([], 1) == []
