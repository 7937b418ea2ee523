"""LOH from allele fractions and depth, in tumours mixed with normal cells, with or without a matched normal."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from genofactor.errors import InputError
from genofactor.factors.alleles import Calls
from genofactor.factors.copy_number import COPIES, state_prior
from genofactor.factors.graph import FactorGraph
from genofactor.factors.local_evidence import best_window
from genofactor.inference.infer import infer
from genofactor.models.loh.allelic_evidence import fitted_emission, flat_emission
from genofactor.models.loh.allelic_purity import PurityFit, fit_purity
from genofactor.models.loh.allelic_signals import read_signals
from genofactor.models.loh.allelic_survey import Survey, sticky, survey
from genofactor.models.loh.allelic_swap import refuse_imbalanced_normal
from genofactor.models.loh.base import GENOTYPE_LIMITS, LOHModel, describe, haploid_note
from genofactor.models.loh.calls import UNKNOWN, LOHCalls, site_and_segment_frames
from genofactor.models.loh.checks import Sex, check_pair, haploid_sites
from genofactor.models.loh.crp import Emission, LocalEvidence, Transition
from genofactor.pair import HET, Pair

STATES = tuple(f"{minor}+{major}" for minor, major in COPIES)
PLOIDY_LIMITS = (1, 8)
WIDEST_PURITY_RANGE = 0.2  # a purity that the data fix no better is not reported
CLOSE_RUNNER_UP = 5.0  # nats

_LOH_NAMES = {0: "homozygous deletion", 1: "deletion", 2: "copy-neutral LOH"}
_WITH_COPIES = pd.DataFrame(
    [
        ("retained" if minor else _LOH_NAMES.get(major, "gain with LOH"), int(minor == 0), minor, major)
        for minor, major in COPIES
    ],
    columns=["state", "loh", "minor", "major"],
)
_WITHOUT_COPIES = pd.DataFrame({"state": ["retained", "loh"], "loh": [0, 1], "minor": pd.NA, "major": pd.NA}).astype(
    {"minor": "Int64", "major": "Int64"}
)

_FLAT = (
    "No allelic imbalance stands out from the noise, so no LOH is called and purity is not estimable. The sample has "
    "either no such aberration or too few tumour cells to show one."
)
_NO_DEPTH = (
    "There is no usable depth, so copy numbers are not given. The strongest imbalance is taken for LOH, though a gain "
    "in a purer sample can look the same: give the purity if it is known."
)
_NO_NORMAL = (
    "There is no matched normal. In a nearly pure sample, or from calls, only its length tells inherited homozygosity "
    "from copy-neutral LOH, so long runs in a child of related parents are called as LOH."
)


@dataclass(frozen=True)
class _Fitted:
    """What is known of a pair before decoding. A user's own emission needs no survey, and a flat genome no fit."""

    pair: Pair
    haploid: np.ndarray = field(repr=False)
    survey: Survey | None
    fit: PurityFit | None


class AllelicLOH(LOHModel):
    """A chain over minor and major copy number, whose noise, purity and ploidy are fitted to each sample.

    Args:
        purity: The share of tumour cells; estimated if not given.
        ploidy: The mean copy number of those cells; estimated if not given.
        transition: ``(gaps, prior)`` → log-potentials or a ``Jump``.
        emission: ``(pair)`` → ``(T, S)`` log-likelihoods for ``copies``. It is used as given: nothing is then fitted.
        evidence: ``(log_emission, lengths)`` → ``(T, S)``. By default each site stands alone.
        sex, check: As for every ``LOHModel``.

    Attributes:
        copies: ``(minor, major)`` of each state.
    """

    name = "allelic"
    copies = COPIES

    def __init__(
        self,
        *,
        purity: float | None = None,
        ploidy: float | None = None,
        transition: Transition = sticky,
        emission: Emission | None = None,
        evidence: LocalEvidence | None = None,
        sex: Sex | None = None,
        check: bool = True,
    ) -> None:
        super().__init__(sex=sex, check=check)
        if purity is not None and not 0 < purity <= 1:
            raise InputError(f"purity is the share of tumour cells, above 0 and at most 1, not {purity}")
        if ploidy is not None and not PLOIDY_LIMITS[0] <= ploidy <= PLOIDY_LIMITS[1]:
            raise InputError(
                f"ploidy is a mean copy number from {PLOIDY_LIMITS[0]} to {PLOIDY_LIMITS[1]}, not {ploidy}"
            )
        self.purity, self.ploidy = purity, ploidy
        self.transition, self.emission = transition, emission
        self.evidence = partial(best_window, size=1) if evidence is None else evidence

    def graph(self, pair: Pair) -> FactorGraph:
        """The fitted factors for one pair: ``start``, ``evidence`` and ``transition``, over the variables ``z``."""
        return self._graph(next(self._fit([pair])))[0]

    def call(self, pair: Pair) -> LOHCalls:
        return self.call_batch([pair])[0]

    @torch.no_grad()
    def call_batch(self, pairs: Sequence[Pair]) -> list[LOHCalls]:
        """The calls of several pairs on one device, whose grids of purity and ploidy are scored as one batch."""
        return [self._decode(fitted) for fitted in self._fit(pairs)]

    def _fit(self, pairs: Sequence[Pair]) -> Iterator[_Fitted]:
        for pair in pairs:
            self._check(pair)
        haploid = [haploid_sites(pair, self.sex) for pair in pairs]
        surveys = [None if self.emission else survey(read_signals(*own)) for own in zip(pairs, haploid, strict=True)]
        aberrant = [found for found in surveys if found and found.aberrant]
        fits = iter(fit_purity(aberrant, self.purity, self.ploidy) if aberrant else ())
        for pair, single, found in zip(pairs, haploid, surveys, strict=True):
            yield _Fitted(pair, single, found, next(fits) if found and found.aberrant else None)

    def _check(self, pair: Pair) -> None:
        if pair.paired:
            check_pair(pair, identity=self.check)
            if self.check:
                refuse_imbalanced_normal(pair)

    def _graph(self, fitted: _Fitted) -> tuple[FactorGraph, Tensor]:
        """The graph, and ``(T,)`` the sites whose own alleles bear on it."""
        pair, found, fit = fitted.pair, fitted.survey, fitted.fit
        prior = fit.prior if fit else state_prior(pair.gaps.new_tensor([self.ploidy or 2]).float())
        if found is None:
            assert self.emission is not None
            emission, informative = self.emission(pair), (pair.normal == HET) | (not pair.paired)
        else:
            informative = torch.zeros_like(pair.sex_linked).index_fill_(0, found.signals.rows, True)
            emission, inherited = fitted_emission(found, fit) if fit else (flat_emission(found), pair.tumor != HET)
            informative &= pair.paired | ~inherited
        graph = FactorGraph()
        z = graph.variables("z", pair.lengths, states=STATES)
        graph.add("start", prior.log(), z.first)
        graph.add("evidence", self.evidence(emission, pair.lengths), z)
        graph.add("transition", self.transition(pair.gaps, prior), *z.neighbours)
        return graph, informative

    def _decode(self, fitted: _Fitted) -> LOHCalls:
        graph, used = self._graph(fitted)
        posterior, lost = infer(graph), _WITH_COPIES["loh"].to_numpy()
        states, marginals = posterior.map("z").cpu().numpy(), posterior.marginals("z")
        p_loh = (marginals @ marginals.new_tensor(lost)).clamp(0, 1).double().cpu().numpy()
        has_copies = fitted.survey is None or (fitted.fit is not None and _shows_copies(fitted.survey))
        states = states if has_copies else lost[states]
        states[fitted.haploid], p_loh[fitted.haploid] = UNKNOWN, 0
        informative = used.cpu().numpy() & ~fitted.haploid
        meanings = _WITH_COPIES if has_copies else _WITHOUT_COPIES
        sites, segments = site_and_segment_frames(fitted.pair, states, p_loh, informative, meanings)
        purity, ploidy = _estimates(fitted)
        definitions = {name: describe(getattr(self, name) or fitted_emission) for name in ("transition", "emission")}
        return LOHCalls(
            *(sites, segments, informative, self.name),
            parameters=definitions | {"evidence": describe(self.evidence)} | _parameters(fitted),
            purity=self.purity or purity,
            ploidy=self.ploidy or ploidy,
            notes=(*_notes(fitted, self.purity or purity), *haploid_note(fitted.pair, fitted.haploid)),
        )


def _shows_copies(found: Survey) -> bool:
    return found.signals.depth is not None


def _estimates(fitted: _Fitted) -> tuple[float | None, float | None]:
    """Purity and ploidy, where the data fix them."""
    found, fit = fitted.survey, fitted.fit
    if not found or not fit or isinstance(found.signals.alleles, Calls):
        return None, None
    if fit.purity_range[1] - fit.purity_range[0] > WIDEST_PURITY_RANGE:
        return None, None
    return round(fit.best.purity, 3), round(fit.best.ploidy, 2) if _shows_copies(found) else None


def _parameters(fitted: _Fitted) -> dict[str, Any]:
    found, fit = fitted.survey, fitted.fit
    if not found:
        return {}
    parameters: dict[str, Any] = {
        "aberrant": found.aberrant,
        "aberration_log_odds": round(float(found.evidence.max()), 1),
        "noise": {name: float(f"{float(value):.4g}") for name, value in found.noise.items()},
    }
    if fit and not isinstance(found.signals.alleles, Calls):
        grid = {"purity": fit.purities, "ploidy": fit.ploidies, "log_score": fit.log_scores}
        parameters |= {
            "best": _rounded(asdict(fit.best)),
            "runner_up": fit.runner_up and _rounded(asdict(fit.runner_up)),
            "purity_range": [round(end, 3) for end in fit.purity_range],
            "depth_compression": round(fit.compression, 2),
            "purity_grid": {name: values.double().round(decimals=3).tolist() for name, values in grid.items()},
        }
    return parameters


def _rounded(values: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 3) for name, value in values.items()}


def _notes(fitted: _Fitted, purity: float | None) -> Iterator[str]:
    found, fit = fitted.survey, fitted.fit
    if not found:
        return
    if isinstance(found.signals.alleles, Calls):
        yield GENOTYPE_LIMITS
    elif not fit:
        yield _FLAT
    else:
        if not _shows_copies(found):
            yield _NO_DEPTH
        if purity is None:
            low, high = fit.purity_range
            yield f"Purity is not estimable: values from {low:.2f} to {high:.2f} fit. Calls assume {fit.best.purity:.2f}."
        elif (other := fit.runner_up) and other.log_score > -CLOSE_RUNNER_UP:
            yield (
                f"Purity {other.purity:.2f} with ploidy {other.ploidy:.1f} fits almost as well, and may give other "
                "calls. Give the purity or ploidy if either is known."
            )
    if not fitted.pair.paired:
        yield _NO_NORMAL
