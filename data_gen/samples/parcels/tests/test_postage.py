import pytest

from parcels.postage import (
    band_price,
    choose_stamps,
    loss_refund,
    needs_customs,
    postage_due,
)


def test_band_price():
    assert band_price(100, [(500, 240), (100, 90)]) == 90
    assert band_price(101, [(500, 240), (100, 90)]) == 240
    with pytest.raises(ValueError):
        band_price(101, [(100, 90)])


def test_choose_stamps():
    assert choose_stamps(120, [10, 50]) == [50, 50, 10, 10]
    assert choose_stamps(9, [10, 50]) == []


def test_postage_due():
    assert postage_due(90, [50, 10]) == 60
    assert postage_due(90, [90]) == 0
    assert postage_due(90, [50, 50]) == 0


def test_needs_customs():
    assert needs_customs("GB", "US", False) is True
    assert needs_customs("GB", "US", True) is False
    assert needs_customs("gb", "GB", False) is False


def test_loss_refund():
    assert loss_refund(1500, 300, False) == 1800
    assert loss_refund(2001, 300, False) == 2300
    assert loss_refund(60000, 300, True) == 50300
