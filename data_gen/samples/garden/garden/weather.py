"""Follow the growing season in degrees Celsius."""


def degree_days(low: int, high: int, base: int) -> float:
    mean = (low + high) / 2
    return mean - base if mean > base else 0


def ripening_day(warmth: list[int], needed: int) -> int | None:
    gathered = 0
    for day, degrees in enumerate(warmth, 1):
        gathered += degrees
        if gathered >= needed:
            return day
    return None


def last_frost(lows: list[int]) -> int | None:
    frosts = [day for day, low in enumerate(lows, 1) if low <= 0]
    return frosts[-1] if frosts else None


def plants_to_cover(limits: dict[str, int], low: int) -> list[str]:
    tender = [name for name, limit in limits.items() if low < limit]
    return sorted(tender)


def light_level(sun_hours: int) -> str:
    if sun_hours < 3:
        return "shade"
    if sun_hours < 6:
        return "part shade"
    return "full sun"
