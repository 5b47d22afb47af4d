"""Measure parcels in centimetres and grams."""


def length_and_girth(sides: tuple) -> int:
    height, width, length = sorted(sides)
    return length + 2 * (width + height)


def is_oversize(sides: tuple) -> bool:
    return max(sides) > 120 or length_and_girth(sides) > 300


def billable_weight(sides: tuple, grams: int) -> int:
    length, width, height = sides
    bulk = length * width * height // 5
    return max(grams, bulk)


def padded_size(sides: tuple, padding: int) -> tuple:
    if padding < 0:
        raise ValueError("padding must not be negative")
    return tuple(side + 2 * padding for side in sides)


def smallest_locker(sides: tuple, lockers: dict) -> str | None:
    thickness = min(sides)
    for name in sorted(lockers, key=lockers.get):
        if lockers[name] >= thickness:
            return name
    return None
