"""Plan the day's cleaning."""


def needs_linen(nights: int, leaving: bool) -> bool:
    due = nights > 0 and nights % 3 == 0
    return leaving or due


def cleaning_minutes(beds: int, leaving: bool) -> int:
    base = 30 if leaving else 10
    return base + 5 * beds


def cleaning_order(dirty: list, arriving: list, asleep: list) -> list:
    rooms = [room for room in dirty if room not in asleep]
    return sorted(rooms, key=lambda room: (room not in arriving, room))


def share_work(minutes: list[int], staff: int) -> list[int]:
    if staff < 1:
        raise ValueError("nobody is on duty")
    loads = [0] * staff
    for job in sorted(minutes, reverse=True):
        idlest = loads.index(min(loads))
        loads[idlest] += job
    return loads


def towels_for(guests: int, pool: bool) -> dict[str, int]:
    towels = {"bath": guests, "hand": (guests + 1) // 2}
    if pool:
        towels["pool"] = guests
    return towels
