"""Scripts that measure every figure in the docs. Run one with ``python -m experiments.<folder>.<name>``."""
