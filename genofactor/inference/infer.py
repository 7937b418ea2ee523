"""The entry point: a graph and evidence in, a posterior out."""

from typing import Any, Literal

from genofactor.errors import InputError
from genofactor.factors.graph import FactorGraph
from genofactor.factors.observations import Evidence, observe
from genofactor.inference.posterior import Posterior

Method = Literal["auto", "chain", "elimination", "loopy"]
OPTIONS = {
    "auto": ("engine", "lengths", "max_memory"),
    "chain": ("engine", "lengths"),
    "elimination": ("engine", "max_memory"),
    "loopy": ("engine", "iterations", "damping", "tolerance"),
}


def infer(
    graph: FactorGraph, evidence: Evidence | None = None, *, method: Method = "auto", **options: Any
) -> Posterior:
    """The posterior distribution of a graph's variables.

    Args:
        graph: The model.
        evidence: Maps variables, a selection or a name to a state name, or to ``(..., variables)`` state indices
            with −1 for unobserved. Leading axes are batch axes.
        method: ``auto`` is always exact: the chain engine for chains, and elimination for any other graph.
        options: For the engine's posterior. ``auto`` takes those of both exact engines.
    """
    _check_options(method, options)
    observations = observe(graph, evidence)
    # Each engine is imported when chosen, so that a program loads only the kernels that it runs.
    if method in ("auto", "chain"):
        from genofactor.inference.chain.lowering import why_not_a_chain
        from genofactor.inference.chain.posterior import ChainPosterior

        if (reason := why_not_a_chain(graph)) is None:
            options.pop("max_memory", None)  # it bounds the tables that elimination builds, and a chain needs none
            return ChainPosterior(graph, observations, **options)
        if method == "chain":
            raise InputError(f"the graph is not a chain: {reason}. Use method='auto'")
        if options.pop("lengths", None) is not None:
            raise InputError(f"lengths are for padded chains, and the graph is not a chain: {reason}")
    if method == "loopy":
        from genofactor.inference.loopy.posterior import LoopyPosterior

        return LoopyPosterior(graph, observations, **options)
    from genofactor.inference.elimination.posterior import EliminationPosterior

    return EliminationPosterior(graph, observations, **options)


def _check_options(method: Method, options: dict[str, Any]) -> None:
    if method not in OPTIONS:
        raise InputError(f"unknown method {method!r}: choose auto, chain, elimination or loopy")
    for name in options:
        if name not in OPTIONS[method]:
            owner = next((f". It belongs to method={other!r}" for other in OPTIONS if name in OPTIONS[other]), "")
            raise InputError(f"method={method!r} has no option {name!r}; it has {', '.join(OPTIONS[method])}{owner}")
