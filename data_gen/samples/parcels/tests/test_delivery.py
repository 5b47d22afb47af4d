import pytest

from parcels.delivery import (
    arrival_times,
    load_van,
    sort_by_district,
    street_order,
    tidy_postcode,
)


def test_tidy_postcode():
    assert tidy_postcode("ls101ab") == "LS10 1AB"
    assert tidy_postcode(" m1 2cd") == "M1 2CD"
    with pytest.raises(ValueError):
        tidy_postcode("M1 2C")


def test_sort_by_district():
    bags = sort_by_district(["M1 2CD", "n4 1ab", "m13ef"])
    assert bags == {"M1": ["2CD", "3EF"], "N4": ["1AB"]}
    assert sort_by_district([]) == {}


def test_street_order():
    assert street_order([2, 7, 8, 3]) == [3, 7, 8, 2]
    assert street_order([4]) == [4]


def test_load_van():
    assert load_van([6, 5, 4], 10) == [6, 4]
    assert load_van([11], 10) == []


def test_arrival_times():
    assert arrival_times(480, [10, 5], 3) == [490, 498]
    assert arrival_times(480, [], 3) == []
