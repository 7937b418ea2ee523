"""Factor graphs on torch, with models for LOH calling, copy-number classification and clone overlap."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use: torch and scikit-learn take seconds to import, and `--help` needs neither.
_EXPORTS = {
    "errors": ["InputError"],
    "factors.graph": ["FactorGraph"],
    "factors.transitions": ["Jump", "haldane"],
    "factors.check": ["check_factor"],
    "inference.infer": ["infer"],
    "inference.posterior": ["Posterior"],
    "inference.chain.posterior": ["chain"],
    "inference.convex.proximal": ["ProximalSubgradient"],
    "pair": ["Pair"],
    "models.loh.crp": ["CRP"],
    "models.loh.fitted": ["FittedCRP"],
    "models.loh.allelic": ["AllelicLOH"],
    "models.loh.default": ["call_loh"],
    "models.svm.classifier": ["FusedSVM"],
    "models.svm.cv": ["FusedSVMCV"],
    "models.overlap.model": ["OverlapModel"],
    "models.crf": ["CRF"],
    "io.pair": ["read_pair"],
    "io.uai": ["read_uai", "write_uai"],
    "io.pgmpy": ["from_pgmpy", "to_pgmpy", "read_bif"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'genofactor' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"genofactor.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
