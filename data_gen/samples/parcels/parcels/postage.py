"""Work out postage in whole cents."""


def band_price(grams: int, bands: list[tuple]) -> int:
    """Find the price of the lightest band that allows a weight."""
    for limit, price in sorted(bands):
        if grams <= limit:
            return price
    raise ValueError("too heavy to send")


def choose_stamps(postage: int, values: list[int]) -> list[int]:
    """Make up as much postage as fits, largest stamps first."""
    stamps = []
    for value in sorted(values, reverse=True):
        count, postage = divmod(postage, value)
        stamps.extend([value] * count)
    return stamps


def postage_due(price: int, stamps: list[int]) -> int:
    """Charge the recipient double for any missing postage."""
    paid = sum(stamps)
    if paid >= price:
        return 0
    return 2 * (price - paid)


def needs_customs(origin: str, target: str, documents: bool) -> bool:
    """Say whether a parcel must carry a customs form."""
    abroad = origin.upper() != target.upper()
    return abroad and not documents


def loss_refund(value: int, postage: int, insured: bool) -> int:
    """Repay the postage, and the contents up to the cover."""
    cover = 50000 if insured else 2000
    return postage + min(value, cover)
