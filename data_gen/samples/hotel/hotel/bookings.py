"""Track stays, given as pairs of arrival and departure day."""


def stay_nights(arrival: int, departure: int) -> list[int]:
    """List the nights for which a guest needs the room."""
    if departure <= arrival:
        raise ValueError("a stay lasts at least one night")
    return list(range(arrival, departure))


def rooms_taken(stays: list[tuple], night: int) -> int:
    """Count the rooms in use on a night."""
    return sum(arrival <= night < departure for arrival, departure in stays)


def can_book(stays: list[tuple], wanted: tuple, rooms: int) -> bool:
    """Say whether a room is free on every night of a stay."""
    nights = stay_nights(*wanted)
    return all(rooms_taken(stays, night) < rooms for night in nights)


def busiest_night(stays: list[tuple]) -> int | None:
    """Find the first night with the most rooms in use."""
    nights = sorted(arrival for arrival, _ in stays)
    return max(nights, key=lambda night: rooms_taken(stays, night), default=None)


def guest_status(stay: tuple, today: int) -> str:
    """Describe a booking for the front desk."""
    arrival, departure = stay
    if today < arrival:
        return "expected"
    if today > departure:
        return "departed"
    return "due out" if today == departure else "in house"
