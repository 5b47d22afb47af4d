"""Plan watering and collect rain."""


def water_needed(target: int, rainfall: list[int]) -> int:
    shortfall = target - sum(rainfall)
    return max(shortfall, 0)


def should_water(moisture: int, rain_due: bool) -> bool:
    if moisture < 10:
        return True
    return moisture < 30 and not rain_due


def days_since_rain(rainfall: list[int]) -> int:
    days = 0
    for rain in reversed(rainfall):
        if rain > 0:
            break
        days += 1
    return days


def fill_barrel(level: int, inflow: int, capacity: int) -> tuple:
    total = level + inflow
    stored = min(total, capacity)
    return stored, total - stored


def drip_minutes(litres: int, drippers: int, hourly: int) -> int:
    flow = drippers * hourly
    if flow == 0:
        raise ValueError("no water is flowing")
    return round(litres * 60 / flow)
