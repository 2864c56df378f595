"""How much of a figure's evidence may be unclear or missing."""

TOLERATED_SHARE = 0.05


def too_many(count: int, total: int) -> bool:
    return count > TOLERATED_SHARE * total
