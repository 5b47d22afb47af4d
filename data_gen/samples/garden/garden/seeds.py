"""Store and sow seeds."""


def is_viable(packed: int, year: int, shelf_life: int) -> bool:
    age = year - packed
    return 0 <= age <= shelf_life


def sowing_depth(size: int, needs_light: bool) -> int:
    if needs_light:
        return 0
    return min(size * 2, 50)


def sowing_weeks(first: int, last: int, every: int) -> list[int]:
    weeks = range(first, last + 1, every)
    return list(weeks)


def empty_cells(tray: list[str]) -> int:
    return sum(row.count(".") for row in tray)


def plant_label(genus: str, species: str, variety: str) -> str:
    label = f"{genus.capitalize()} {species.lower()}"
    if variety:
        label += f" '{variety}'"
    return label


def seeds_to_swap(mine: list[str], theirs: list[str]) -> list[str]:
    spare = set(mine) - set(theirs)
    return sorted(spare)
