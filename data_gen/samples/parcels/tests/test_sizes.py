import pytest

from parcels.sizes import (
    billable_weight,
    is_oversize,
    length_and_girth,
    padded_size,
    smallest_locker,
)


def test_length_and_girth():
    assert length_and_girth((20, 50, 10)) == 110
    assert length_and_girth((1, 1, 1)) == 5


def test_is_oversize():
    assert is_oversize((120, 50, 40)) is False
    assert is_oversize((121, 10, 10)) is True
    assert is_oversize((101, 50, 50)) is True


def test_billable_weight():
    assert billable_weight((30, 20, 10), 500) == 1200
    assert billable_weight((30, 20, 10), 1201) == 1201


def test_padded_size():
    assert padded_size((30, 20, 10), 3) == (36, 26, 16)
    assert padded_size((3, 2, 1), 0) == (3, 2, 1)
    with pytest.raises(ValueError):
        padded_size((3, 2, 1), -1)


def test_smallest_locker():
    assert smallest_locker((30, 8, 20), {"L": 40, "S": 8}) == "S"
    assert smallest_locker((30, 9, 20), {"L": 40, "S": 8}) == "L"
    assert smallest_locker((30, 9, 20), {"S": 8}) is None
