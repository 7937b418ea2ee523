"""Factor graphs on torch, with models for LOH calling, copy-number classification and clone overlap."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

# Names load on first use: torch and scikit-learn take seconds to import, and `--help` needs neither.
_MODULE_OF = {
    name: module
    for module, name in re.findall(r"from (\S+) import (\w+)", Path(__file__).with_suffix(".pyi").read_text())
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'genofactor' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_MODULE_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
