"""Sort parcels and plan a van's round."""


def tidy_postcode(text: str) -> str:
    code = text.replace(" ", "").upper()
    if len(code) < 5:
        raise ValueError("postcode too short")
    return code[:-3] + " " + code[-3:]


def sort_by_district(postcodes: list[str]) -> dict:
    bags = {}
    for postcode in postcodes:
        district, rest = tidy_postcode(postcode).split()
        bags.setdefault(district, []).append(rest)
    return bags


def street_order(houses: list[int]) -> list[int]:
    odd = [house for house in houses if house % 2 == 1]
    even = [house for house in houses if house % 2 == 0]
    return sorted(odd) + sorted(even, reverse=True)


def load_van(weights: list[int], payload: int) -> list[int]:
    loaded = []
    for weight in weights:
        if weight <= payload:
            loaded.append(weight)
            payload -= weight
    return loaded


def arrival_times(start: int, drives: list[int], stop: int) -> list:
    arrivals = []
    now = start
    for drive in drives:
        arrivals.append(now + drive)
        now += drive + stop
    return arrivals
