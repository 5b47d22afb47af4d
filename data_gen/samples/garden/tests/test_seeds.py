from garden.seeds import (
    empty_cells,
    is_viable,
    plant_label,
    seeds_to_swap,
    sowing_depth,
    sowing_weeks,
)


def test_is_viable():
    assert is_viable(2020, 2020, 3) is True
    assert is_viable(2020, 2023, 3) is True
    assert is_viable(2020, 2024, 3) is False
    assert is_viable(2020, 2019, 3) is False


def test_sowing_depth():
    assert sowing_depth(6, False) == 12
    assert sowing_depth(26, False) == 50
    assert sowing_depth(1, True) == 0


def test_sowing_weeks():
    assert sowing_weeks(10, 16, 3) == [10, 13, 16]
    assert sowing_weeks(10, 12, 3) == [10]


def test_empty_cells():
    assert empty_cells(["x.x", "..x"]) == 3
    assert empty_cells([]) == 0


def test_plant_label():
    assert plant_label("zea", "Mays", "Swift") == "Zea mays 'Swift'"
    assert plant_label("Vicia", "faba", "") == "Vicia faba"


def test_seeds_to_swap():
    assert seeds_to_swap(["pea", "kale", "dill"], ["kale"]) == ["dill", "pea"]
    assert seeds_to_swap(["pea"], ["pea", "leek"]) == []
