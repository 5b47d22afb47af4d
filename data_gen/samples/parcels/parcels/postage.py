"""Work out postage in whole cents."""


def band_price(grams: int, bands: list[tuple]) -> int:
    for limit, price in sorted(bands):
        if grams <= limit:
            return price
    raise ValueError("too heavy to send")


def choose_stamps(postage: int, values: list[int]) -> list[int]:
    stamps = []
    for value in sorted(values, reverse=True):
        count, postage = divmod(postage, value)
        stamps.extend([value] * count)
    return stamps


def postage_due(price: int, stamps: list[int]) -> int:
    paid = sum(stamps)
    if paid >= price:
        return 0
    return 2 * (price - paid)


def needs_customs(origin: str, target: str, documents: bool) -> bool:
    abroad = origin.upper() != target.upper()
    return abroad and not documents


def loss_refund(value: int, postage: int, insured: bool) -> int:
    cover = 50000 if insured else 2000
    return postage + min(value, cover)
