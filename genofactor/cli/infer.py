"""``genofactor infer``."""


def infer() -> None:
    """Answer a query on a graphical model."""
    raise NotImplementedError
