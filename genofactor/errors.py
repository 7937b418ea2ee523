"""The one exception that users can cause."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""
