"""Lay out beds, measured in centimetres."""


def plants_per_row(length: int, spacing: int) -> int:
    """Count the plants in a row that has one at its start."""
    if spacing <= 0:
        raise ValueError("spacing must be positive")
    return length // spacing + 1


def bed_capacity(length: int, width: int, spacing: int) -> int:
    """Count the plants in a bed planted as a grid."""
    rows = plants_per_row(width, spacing)
    return rows * plants_per_row(length, spacing)


def soil_litres(length: int, width: int, depth: int) -> float:
    """Return the soil that fills a raised bed."""
    volume = length * width * depth
    return volume / 1000


def thin_seedlings(positions: list[int], gap: int) -> list[int]:
    """Keep the seedlings that stand at least a gap apart."""
    kept = []
    for position in sorted(positions):
        if not kept or position - kept[-1] >= gap:
            kept.append(position)
    return kept


def rotate_crops(crops: list[str], years: int) -> list[str]:
    """Move every crop one bed along for each year."""
    count = len(crops)
    return [crops[(bed - years) % count] for bed in range(count)]
