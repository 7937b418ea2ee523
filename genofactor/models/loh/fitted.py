"""CRP with its error rates, and the weight of its evidence, learned from the pair."""

from typing import Any

import torch
from torch import Tensor

from genofactor.factors.emissions import (
    LOSS,
    RET,
    S1,
    S2,
    S3,
    S4,
    S5,
    S6,
    S7,
    S8,
    S9,
    genotype_emission,
    heterozygous_rate,
    loss_rate,
    observation_counts,
    observations,
)
from genofactor.factors.graph import FactorGraph
from genofactor.factors.tensors import as_floats
from genofactor.factors.transitions import stretched_haldane
from genofactor.inference.infer import infer
from genofactor.models.loh.base import Transition, chromosome_chains
from genofactor.models.loh.crp import CRP
from genofactor.pair import Pair

# The nine observations as [normal, tumour], each homozygous, heterozygous, uncalled.
BY_CALLS = torch.tensor([[S1, S4, S5], [S2, S3, S6], [S7, S8, S9]])
HOM, HET = range(2)
MOST_ROUNDS, CONVERGED = 30, 2e-3  # the largest change of any chance in a round
PRIOR_SITES = 10.0  # how many sites the starting rates count for
# Shares of the normal's heterozygous sites that the tumour reads as homozygous: where the fit starts, and what the
# two fitted states must satisfy to be retention and loss, and not two grades of noise.
START_RETAINED, START_LOST = 0.05, 0.9
LEAST_LOST, MOST_RETAINED, LEAST_CONTRAST = 0.3, 0.6, 0.25
RUN_PRIOR, RUN_HETEROZYGOSITY = 0.02, 0.2  # the share of a genome in runs of homozygosity, and of its usual rate there
WEIGHTS = (1.0, 1.1, 1.2, 1.3, 1.4, 1.5)
FALSE_SEGMENT_SHARE = 0.1


class FittedCRP(CRP):
    """The default for genotype calls: CRP's chain, with what the paper fixes fitted to the pair.

    Expectation-maximisation finds how the tumour's call depends on the normal's in each state. The paper's window
    finds small regions by counting each site several times, and pays in false ones. Here the evidence has a
    weight instead: the largest at which shuffled data would give under a tenth of the segments found.

    Args:
        transition: The paper's, except that β is never less than 100 times the mean gap.
        window: Sites in the window. Each still counts once before the weight.
        seed: For the shuffle.
        options: As for ``CRP``. An ``emission`` is used as it is given, and not fitted.
    """

    name = "fitted"

    def __init__(
        self, *, transition: Transition = stretched_haldane, window: int = 1, seed: int = 0, **options: Any
    ) -> None:
        super().__init__(transition=transition, window=window, **options)
        self.window, self.seed = window, seed

    def _fit(self, pair: Pair) -> tuple[FactorGraph, dict[str, Any]]:
        estimates: dict[str, Any] = {}
        if self.emission is genotype_emission:
            observed, trust = observations(pair), _outside_homozygous_runs(pair)
            chances, rate = self._expectation_maximisation(pair, observed, trust)
            log_emission = _log_emission(chances, observed, trust)
            estimates = {"emission": "fitted", **_named_rates(chances)}
        else:
            log_emission, rate = as_floats(self.emission(pair)), loss_rate(observation_counts(pair))
        graph = self._chain(pair, self._evidence(pair, log_emission), rate)
        weight = self._weight(pair, graph, log_emission)
        weighted = graph.replace("evidence", weight * graph.group("evidence").dense())
        return weighted, estimates | {"loh_rate": rate.item(), "evidence_weight": weight}

    def _evidence(self, pair: Pair, log_emission: Tensor) -> Tensor:
        return as_floats(self.evidence(log_emission, pair.lengths)) / self.window

    @torch.no_grad()
    def _expectation_maximisation(self, pair: Pair, observed: Tensor, trust: Tensor) -> tuple[Tensor, Tensor]:
        """``(normal, tumour, state)`` chances of the tumour's call given the normal's, and the share of sites lost."""
        totals = observed.bincount(trust, minlength=BY_CALLS.numel())
        start = chances = _starting_chances(totals[BY_CALLS])
        rate = loss_rate(totals)
        for _ in range(MOST_ROUNDS):
            p_loss = infer(self._chain(pair, _log_emission(chances, observed, trust), rate)).marginals("z")[:, LOSS]
            lost = observed.bincount(p_loss * trust, minlength=len(totals))
            counts = torch.stack([totals - lost, lost], -1)[BY_CALLS].clamp(min=0) + PRIOR_SITES * start
            previous, chances, rate = chances, counts / counts.sum(1, keepdim=True), p_loss.mean()
            if (chances - previous).abs().max() < CONVERGED:
                break
        # Laplace's rule of succession: a few sites cannot show that all of a genome is lost.
        most = 1 - 1 / (totals[S2] + totals[S3] + 2)
        retained, lost = _read_as_lost(chances)
        if lost >= LEAST_LOST and retained <= MOST_RETAINED and lost - retained >= LEAST_CONTRAST:
            return chances, rate.clamp(max=most)
        # The two states have split one kind of sequence between them, so the genome is all of that kind.
        return start, most * (loss_rate(totals) > MOST_RETAINED)

    @torch.no_grad()
    def _weight(self, pair: Pair, graph: FactorGraph, log_emission: Tensor) -> float:
        def path(evidence: Tensor) -> Tensor:
            return infer(graph.replace("evidence", evidence)).map("z")

        def segments(evidence: Tensor) -> int:
            states = path(evidence)
            return int((states[1:] != states[:-1]).sum() + states[0] + states[-1]) // 2

        evidence = graph.group("evidence").dense()
        states = path(evidence)
        decoy = self._evidence(pair, log_emission[_shuffled_within(states, self.seed)])
        kept, chosen = segments(decoy), WEIGHTS[0]
        for weight in WEIGHTS[1:]:
            # One more false segment than seen, as is usual with decoys: a few segments then justify no risk.
            if max(segments(weight * decoy) - kept, 0) + 1 > FALSE_SEGMENT_SHARE * segments(weight * evidence):
                break
            chosen = weight
        return chosen


def _outside_homozygous_runs(pair: Pair) -> Tensor:
    """``(T,)`` chance that a site lies outside the normal's runs of homozygosity.

    Inside one, the normal's heterozygous calls are all errors, and the tumour's failure to repeat them looks like loss.
    """
    rate = heterozygous_rate(observation_counts(pair)).clamp(max=1 - RUN_PRIOR)
    het = torch.stack([rate, rate * RUN_HETEROZYGOSITY])
    by_call = torch.stack([torch.ones_like(het), 1 - het, het, 1 - het]).log()
    prior = rate.new_tensor([1 - RUN_PRIOR, RUN_PRIOR])
    graph = chromosome_chains(
        pair, by_call.index_select(0, pair.normal.int() + 1), prior, stretched_haldane, ("usual", "run")
    )
    return infer(graph).marginals("z")[:, 0]


def _starting_chances(totals: Tensor) -> Tensor:
    """Each state as the whole genome is, except in how often a heterozygous site reads as homozygous."""
    pooled = (totals + 0.5) / (totals + 0.5).sum(1, keepdim=True)
    chances = pooled[..., None].repeat(1, 1, 2)
    share = pooled[HET, HOM] / pooled[HET, : HET + 1].sum()
    homozygous = torch.stack([share.where(share <= MOST_RETAINED, START_RETAINED), share.clamp(min=START_LOST)])
    chances[HET, : HET + 1] = torch.stack([homozygous, 1 - homozygous]) * pooled[HET, : HET + 1].sum()
    return chances


def _log_emission(chances: Tensor, observed: Tensor, trust: Tensor) -> Tensor:
    by_observation = chances.flatten(0, 1)[BY_CALLS.flatten().argsort()].log()
    return by_observation.index_select(0, observed).mul_(trust[:, None])


def _read_as_lost(chances: Tensor) -> Tensor:
    """``(2,)`` in each state, the share of called heterozygous sites that read as homozygous."""
    return chances[HET, HOM] / chances[HET, : HET + 1].sum(0)


def _named_rates(chances: Tensor) -> dict[str, float]:
    lost = _read_as_lost(chances)
    return {
        "het_read_as_hom_where_retained": lost[RET].item(),
        "het_read_as_hom_where_lost": lost[LOSS].item(),
        "hom_read_as_het_where_retained": chances[HOM, HET, RET].item(),
        "hom_read_as_het_where_lost": chances[HOM, HET, LOSS].item(),
    }


def _shuffled_within(states: Tensor, seed: int) -> Tensor:
    """``(T,)`` for each site, a random site of the same state."""
    by_state, counts = states.byte().argsort(stable=True), states.bincount(minlength=2)
    uniform = torch.rand(len(states), generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return by_state[states * counts[RET] + (uniform.to(states.device) * counts[states]).long()]
