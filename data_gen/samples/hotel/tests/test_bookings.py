import pytest

from hotel.bookings import (
    busiest_night,
    can_book,
    guest_status,
    rooms_taken,
    stay_nights,
)


def test_stay_nights():
    assert stay_nights(3, 6) == [3, 4, 5]
    assert stay_nights(3, 4) == [3]
    with pytest.raises(ValueError):
        stay_nights(3, 3)


def test_rooms_taken():
    assert rooms_taken([(1, 4), (3, 5)], 3) == 2
    assert rooms_taken([(1, 4), (3, 5)], 4) == 1
    assert rooms_taken([], 4) == 0


def test_can_book():
    assert can_book([(3, 5)], (1, 3), 1) is True
    assert can_book([(3, 5)], (1, 4), 1) is False
    assert can_book([(3, 5)], (1, 4), 2) is True


def test_busiest_night():
    assert busiest_night([(1, 4), (3, 5)]) == 3
    assert busiest_night([(6, 7), (2, 3)]) == 2
    assert busiest_night([]) is None


@pytest.mark.parametrize(
    "today, expected",
    [(2, "expected"), (3, "in house"), (5, "due out"), (6, "departed")],
)
def test_guest_status(today, expected):
    assert guest_status((3, 5), today) == expected
