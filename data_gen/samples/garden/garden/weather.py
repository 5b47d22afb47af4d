"""Follow the growing season in degrees Celsius."""


def degree_days(low: int, high: int, base: int) -> float:
    """Return the warmth that one day gives a crop."""
    mean = (low + high) / 2
    return mean - base if mean > base else 0


def ripening_day(warmth: list[int], needed: int) -> int | None:
    """Find the day by which a crop has had enough warmth."""
    gathered = 0
    for day, degrees in enumerate(warmth, 1):
        gathered += degrees
        if gathered >= needed:
            return day
    return None


def last_frost(lows: list[int]) -> int | None:
    """Find the last freezing night, counting from one."""
    frosts = [day for day, low in enumerate(lows, 1) if low <= 0]
    return frosts[-1] if frosts else None


def plants_to_cover(limits: dict[str, int], low: int) -> list[str]:
    """List the plants that cannot stand tonight's low."""
    tender = [name for name, limit in limits.items() if low < limit]
    return sorted(tender)


def light_level(sun_hours: int) -> str:
    """Describe a spot by its daily hours of direct sun."""
    if sun_hours < 3:
        return "shade"
    if sun_hours < 6:
        return "part shade"
    return "full sun"
