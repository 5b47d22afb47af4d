"""Follow a parcel's scans, given as pairs of hour and place."""


def last_seen(scans: list[tuple]) -> str | None:
    if not scans:
        return None
    _, place = max(scans)
    return place


def is_stalled(scans: list[tuple], now: int) -> bool:
    latest = max((hour for hour, _ in scans), default=now)
    return now - latest >= 48


def journey(scans: list[tuple]) -> str:
    places = []
    for _, place in sorted(scans):
        if place not in places:
            places.append(place)
    return " > ".join(places)


def hours_at(scans: list[tuple], depot: str) -> int:
    hours = [hour for hour, place in scans if place == depot]
    return max(hours) - min(hours) if hours else 0


def next_step(attempts: int, days_held: int) -> str:
    if attempts < 3:
        return "deliver"
    return "return" if days_held > 14 else "hold"
