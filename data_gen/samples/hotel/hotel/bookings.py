"""Track stays, given as pairs of arrival and departure day."""


def stay_nights(arrival: int, departure: int) -> list[int]:
    if departure <= arrival:
        raise ValueError("a stay lasts at least one night")
    return list(range(arrival, departure))


def rooms_taken(stays: list[tuple], night: int) -> int:
    return sum(arrival <= night < departure for arrival, departure in stays)


def can_book(stays: list[tuple], wanted: tuple, rooms: int) -> bool:
    nights = stay_nights(*wanted)
    return all(rooms_taken(stays, night) < rooms for night in nights)


def busiest_night(stays: list[tuple]) -> int | None:
    nights = sorted(arrival for arrival, _ in stays)
    return max(nights, key=lambda night: rooms_taken(stays, night), default=None)


def guest_status(stay: tuple, today: int) -> str:
    arrival, departure = stay
    if today < arrival:
        return "expected"
    if today > departure:
        return "departed"
    return "due out" if today == departure else "in house"
