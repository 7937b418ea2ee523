"""What the LOH models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor, nn

from genofactor.errors import InputError
from genofactor.factors.graph import FactorGraph, Table
from genofactor.models.loh.calls import UNKNOWN, LOHCalls, site_and_segment_frames
from genofactor.models.loh.checks import Sex, check_pair, haploid_sites
from genofactor.pair import HET, NO_CALL, Pair

Transition: TypeAlias = Callable[[Tensor, Tensor], Table]
Emission: TypeAlias = Callable[[Pair], Tensor]
LocalEvidence: TypeAlias = Callable[[Tensor, Tensor], Tensor]

GENOTYPE_LIMITS = (
    "These calls rest on genotypes alone. They miss LOH once about half of the sample is normal tissue, and cannot "
    "tell a deletion from copy-neutral LOH: read counts or allele fractions can."
)


class LOHModel(nn.Module, ABC):
    """A model that calls LOH.

    Args:
        sex: ``"female"`` or ``"male"``; read from the germline's X if not given. A male's X is never called.
        check: Whether to refuse a pair that looks like two people, or looks swapped.
    """

    name: str

    def __init__(self, *, sex: Sex | None = None, check: bool = True) -> None:
        super().__init__()
        if sex not in (None, "female", "male"):
            raise InputError(f"sex must be 'female' or 'male', not {sex!r}")
        self.sex, self.check = sex, check

    @abstractmethod
    def call(self, pair: Pair) -> LOHCalls:
        """The state of every site, and the segments that they form."""


@dataclass(frozen=True)
class Decoded:
    states: np.ndarray  # (T,) RET, LOSS or UNKNOWN
    p_loh: np.ndarray  # (T,)
    parameters: dict[str, Any] = field(default_factory=dict)


class GenotypeModel(LOHModel):
    """A model that reads only the genotype calls of a tumour and its normal."""

    def call(self, pair: Pair) -> LOHCalls:
        if not require_pair(pair).paired:
            raise InputError(f"the {self.name} model needs a matched normal: give one, or choose the allelic model")
        check_pair(pair, identity=self.check)
        decoded, haploid = self._decode(pair), haploid_sites(pair, self.sex)
        informative = ((pair.normal == HET) & (pair.tumor != NO_CALL)).cpu().numpy() & ~haploid
        states, p_loh = decoded.states.astype(np.int8), np.where(haploid, 0, decoded.p_loh)
        states[haploid] = UNKNOWN
        sites, segments = site_and_segment_frames(pair, states, p_loh, informative)
        notes = (GENOTYPE_LIMITS, *haploid_note(pair, haploid))
        return LOHCalls(sites, segments, informative, self.name, decoded.parameters, notes=notes)

    @abstractmethod
    def _decode(self, pair: Pair) -> Decoded: ...


def chromosome_chains(
    pair: Pair, log_evidence: Tensor, prior: Tensor, transition: Transition, states: Sequence[str]
) -> FactorGraph:
    """A chain along each chromosome, which starts from the prior."""
    graph = FactorGraph()
    z = graph.variables("z", pair.lengths, states=states)
    graph.add("start", prior.log(), z.first)
    graph.add("evidence", log_evidence, z)
    graph.add("transition", transition(pair.gaps, prior), *z.neighbours)
    return graph


def require_pair(pair: object) -> Pair:
    if not isinstance(pair, Pair):
        raise InputError(f"expected a Pair, not {type(pair).__name__}: use gf.Pair(frame) or gf.read_pair(path)")
    return pair


def haploid_note(pair: Pair, haploid: np.ndarray) -> list[str]:
    """A sentence that names the chromosomes left uncalled, if there are any."""
    names = np.array(pair.chromosomes)[haploid[pair.lengths.cumsum(0).cpu().numpy() - 1]]
    return [f"Not called, as the germline has no second copy: {', '.join(names)}."] if len(names) else []


def describe(definition: object) -> str:
    """A definition's name and settings, for the record."""
    if isinstance(definition, partial):
        settings = ", ".join(f"{name}={value}" for name, value in definition.keywords.items())
        return f"{describe(definition.func)}({settings})"
    return getattr(definition, "__name__", type(definition).__name__)
