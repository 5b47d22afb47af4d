"""Measure parcels in centimetres and grams."""


def length_and_girth(sides: tuple) -> int:
    """Add the longest side to the distance around the others."""
    height, width, length = sorted(sides)
    return length + 2 * (width + height)


def is_oversize(sides: tuple) -> bool:
    """Say whether a parcel is too big for the sorting belt."""
    return max(sides) > 120 or length_and_girth(sides) > 300


def billable_weight(sides: tuple, grams: int) -> int:
    """Charge by weight or by bulk, whichever is greater."""
    length, width, height = sides
    bulk = length * width * height // 5
    return max(grams, bulk)


def padded_size(sides: tuple, padding: int) -> tuple:
    """Return the size with padding on every face."""
    if padding < 0:
        raise ValueError("padding must not be negative")
    return tuple(side + 2 * padding for side in sides)


def smallest_locker(sides: tuple, lockers: dict) -> str | None:
    """Pick the lowest locker that takes a parcel laid flat."""
    thickness = min(sides)
    for name in sorted(lockers, key=lockers.get):
        if lockers[name] >= thickness:
            return name
    return None
