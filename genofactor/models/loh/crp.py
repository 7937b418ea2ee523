"""The conditional random pattern model (Bioinformatics, 2009), as the paper gives it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from genofactor.errors import InputError
from genofactor.factors.emissions import LOSS, STATES, genotype_emission, loss_rate, observation_counts
from genofactor.factors.graph import FactorGraph
from genofactor.factors.local_evidence import PAPER_WINDOW, best_window
from genofactor.factors.tensors import as_floats
from genofactor.factors.transitions import haldane
from genofactor.inference.infer import infer
from genofactor.models.loh.base import (
    Decoded,
    Emission,
    GenotypeModel,
    LocalEvidence,
    Transition,
    chromosome_chains,
    describe,
)
from genofactor.models.loh.checks import Sex
from genofactor.pair import Pair

LEAST_PRIOR = 0.001  # neither state is ever ruled out beforehand


class CRP(GenotypeModel):
    """A chain over retention and loss, whose evidence at a site is the best window around it.

    Args:
        transition: ``(gaps, prior)`` → log-potentials or a ``Jump``.
        emission: ``(pair)`` → ``(T, 2)`` log-likelihoods.
        evidence: ``(log_emission, lengths)`` → ``(T, 2)``. It takes the place of the window.
        window: The paper's K, in sites.
        sex, check: As for every ``LOHModel``.
    """

    name = "crp"

    def __init__(
        self,
        *,
        transition: Transition = haldane,
        emission: Emission = genotype_emission,
        evidence: LocalEvidence | None = None,
        window: int = PAPER_WINDOW,
        sex: Sex | None = None,
        check: bool = True,
    ) -> None:
        super().__init__(sex=sex, check=check)
        self.transition, self.emission = transition, emission
        self.evidence = partial(best_window, size=window) if evidence is None else evidence

    def graph(self, pair: Pair) -> FactorGraph:
        """The model's factors for one pair: ``start``, ``evidence`` and ``transition``, over the variables ``z``."""
        return self._fit(pair)[0]

    def _fit(self, pair: Pair) -> tuple[FactorGraph, dict[str, Any]]:
        """The graph, and what was estimated to make it."""
        rate = loss_rate(observation_counts(pair))
        graph = self._chain(pair, self.evidence(as_floats(self.emission(pair)), pair.lengths), rate)
        return graph, {"loh_rate": rate.item()}

    def _chain(self, pair: Pair, log_evidence: Tensor, rate: Tensor) -> FactorGraph:
        prior = torch.stack([1 - rate, rate]).clamp(LEAST_PRIOR, 1 - LEAST_PRIOR)
        return chromosome_chains(pair, log_evidence, prior, self.transition, STATES)

    @torch.no_grad()
    def _decode(self, pair: Pair) -> Decoded:
        graph, estimates = self._fit(pair)
        if graph.batch_shape:
            raise InputError(
                f"the definitions give the batch axes {graph.batch_shape}, but a call is for one model: "
                "use gf.infer(model.graph(pair)) to run a batch"
            )
        posterior = infer(graph)
        definitions = {name: describe(getattr(self, name)) for name in ("transition", "emission", "evidence")}
        p_loh = posterior.marginals("z")[:, LOSS]
        return Decoded(posterior.map("z").cpu().numpy(), p_loh.cpu().numpy(), definitions | estimates)
