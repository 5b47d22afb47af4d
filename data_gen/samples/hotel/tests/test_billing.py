from hotel.billing import (
    cancellation_fee,
    city_tax,
    minibar_bill,
    room_charge,
    settle_deposit,
)


def test_room_charge():
    assert room_charge(80, 6) == 480
    assert room_charge(80, 7) == 480
    assert room_charge(50, 15) == 650


def test_city_tax():
    assert city_tax([40, 18, 17], 3) == 12
    assert city_tax([40], 6) == 10


def test_cancellation_fee():
    assert cancellation_fee(80, 3, 7) == 0
    assert cancellation_fee(80, 3, 6) == 80
    assert cancellation_fee(80, 3, 1) == 80
    assert cancellation_fee(80, 3, 0) == 240


def test_minibar_bill():
    prices = {"cola": 3, "nuts": 4}
    assert minibar_bill({"cola": 3, "nuts": 1}, {"cola": 1}, prices) == 10
    assert minibar_bill({"cola": 2}, {"cola": 2}, prices) == 0


def test_settle_deposit():
    assert settle_deposit(101, 100) == "pay 1"
    assert settle_deposit(100, 100) == "settled"
    assert settle_deposit(70, 100) == "refund 30"
