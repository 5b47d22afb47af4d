"""Number rooms by floor and give them to guests."""


def room_number(floor: int, door: int) -> int:
    if not 1 <= door <= 99:
        raise ValueError("door out of range")
    return floor * 100 + door


def rooms_on_floor(rooms: list[int], floor: int) -> list[int]:
    found = [room for room in rooms if room // 100 == floor]
    return sorted(found)


def sleeps(doubles: int, singles: int, sofa_bed: bool) -> int:
    places = doubles * 2 + singles
    return places + 1 if sofa_bed else places


def best_room(beds: dict[int, int], guests: int) -> int | None:
    suitable = [room for room in beds if beds[room] >= guests]
    return min(suitable, key=beds.get, default=None)


def adjoining_pair(free: list[int]) -> tuple | None:
    for room in sorted(free):
        if room + 2 in free:
            return room, room + 2
    return None
