"""Charge for a stay in whole euros."""


def room_charge(rate: int, nights: int) -> int:
    free = nights // 7
    return rate * (nights - free)


def city_tax(ages: list[int], nights: int) -> int:
    adults = sum(age >= 18 for age in ages)
    return 2 * adults * min(nights, 5)


def cancellation_fee(rate: int, nights: int, notice: int) -> int:
    if notice >= 7:
        return 0
    if notice >= 1:
        return rate
    return room_charge(rate, nights)


def minibar_bill(stocked: dict, left: dict, prices: dict) -> int:
    bill = 0
    for item, count in stocked.items():
        taken = count - left.get(item, 0)
        bill += taken * prices[item]
    return bill


def settle_deposit(bill: int, deposit: int) -> str:
    owed = bill - deposit
    if owed == 0:
        return "settled"
    return f"pay {owed}" if owed > 0 else f"refund {-owed}"
