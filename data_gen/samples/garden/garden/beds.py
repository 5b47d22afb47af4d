"""Lay out beds, measured in centimetres."""


def plants_per_row(length: int, spacing: int) -> int:
    if spacing <= 0:
        raise ValueError("spacing must be positive")
    return length // spacing + 1


def bed_capacity(length: int, width: int, spacing: int) -> int:
    rows = plants_per_row(width, spacing)
    return rows * plants_per_row(length, spacing)


def soil_litres(length: int, width: int, depth: int) -> float:
    volume = length * width * depth
    return volume / 1000


def thin_seedlings(positions: list[int], gap: int) -> list[int]:
    kept = []
    for position in sorted(positions):
        if not kept or position - kept[-1] >= gap:
            kept.append(position)
    return kept


def rotate_crops(crops: list[str], years: int) -> list[str]:
    count = len(crops)
    return [crops[(bed - years) % count] for bed in range(count)]
