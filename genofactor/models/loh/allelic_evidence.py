"""The fitted model's evidence at every site."""

import torch
from torch import Tensor

from genofactor.factors.alleles import allele_emission
from genofactor.factors.copy_number import ABSENT, COPIES, NEUTRAL, depth_emission, minor_and_major
from genofactor.inference.chain.posterior import chain
from genofactor.models.loh.allelic_purity import PurityFit
from genofactor.models.loh.allelic_survey import INHERITED_LENGTH, Survey, sticky

BLOCK = 8192  # sites at a time, so that each step's tables stay in the cache
WAVE_LENGTH = 2e6  # base pairs over which a shift in depth persists
FEWEST_WAVES = 50  # so that depth still counts in an input that spans little
DEPTH_REACH = 3  # standard deviations
ABSENT_LENGTH = 2e6  # base pairs; cells do not survive long homozygous deletions
INHERITED_SPACING = 1e7  # base pairs between runs of inherited homozygosity
INHERITED = len(COPIES) - 1  # the rarest state lends its place, so that the chain keeps its size
EMPTY_FROM = 0.9  # the purity from which a homozygous deletion leaves too little DNA to genotype


def flat_emission(survey: Survey) -> Tensor:
    """``(T, S)`` for a genome with no aberration."""
    row = survey.depth.new_full((len(COPIES),), -torch.inf)
    row[NEUTRAL] = 0
    return row.repeat(len(survey.signals.pair), 1)


def fitted_emission(survey: Survey, fit: PurityFit) -> tuple[Tensor, Tensor]:
    """``(T, S)`` log-likelihoods, and ``(T,)`` the sites in inherited homozygosity, whose alleles count for nothing."""
    signals = survey.signals
    emission, (alleles, homozygous) = _depth_evidence(survey, fit), _allele_evidence(survey, fit)
    inherited = torch.zeros_like(signals.pair.sex_linked)
    if not signals.pair.paired:
        chance = _inherited(survey, fit, emission, alleles, homozygous)
        alleles *= 1 - chance[signals.rows, None]
        inherited = chance > 0.5
    return emission.index_add_(0, signals.rows, alleles), inherited


def _allele_evidence(survey: Survey, fit: PurityFit) -> tuple[Tensor, Tensor]:
    """``(n, S)`` for each state, and ``(n,)`` where the germline is homozygous."""
    signals = survey.signals
    levels, level_of = torch.cat([fit.states.imbalance, fit.states.imbalance.new_tensor([0.5])]).unique(
        return_inverse=True
    )
    table = signals.weight.new_empty(len(signals.rows), len(level_of))
    for start in range(0, len(table), BLOCK):
        block = slice(start, start + BLOCK)
        alleles = signals.alleles[block]
        scores = allele_emission(alleles, levels[:, None], survey.noise)[level_of]
        if fit.best.purity >= EMPTY_FROM:
            scores[ABSENT] = ((scores[ABSENT].exp() + alleles.stray()) / 2).log()
        table[block] = (scores * signals.weight[block]).T
    return table[:, :-1], table[:, -1]


def _depth_evidence(survey: Survey, fit: PurityFit) -> Tensor:
    depth, states = survey.signals.depth, fit.states
    table = states.depth.new_zeros(len(survey.signals.pair), len(COPIES))
    if depth is None:
        table[:, ABSENT] = -torch.inf  # only depth tells it from two copies
        return table
    # Sites under one wave share its error, so together they must say no more than the wave allows.
    spacing = float(survey.bases.sum() / survey.depth_weight.sum())
    per_wave = min(WAVE_LENGTH / spacing, len(table) / FEWEST_WAVES)
    precision = depth.weight / (survey.depth_variance + states.depth_waves**2 * per_wave)
    # Far beyond every state, the heavy tails would leave a depth with nothing to say.
    reach = DEPTH_REACH * survey.depth_variance**0.5
    ratio = depth.ratio.clamp(states.depth.min() - reach, states.depth.max() + reach)
    for start in range(0, len(table), BLOCK):
        block = slice(start, start + BLOCK)
        table[block] = depth_emission(ratio[block], precision[block], states.depth)
    table[:, ABSENT] -= depth.weight * (spacing / ABSENT_LENGTH)
    return table


def _inherited(survey: Survey, fit: PurityFit, depth: Tensor, alleles: Tensor, homozygous: Tensor) -> Tensor:
    """``(T,)`` the chance of a further state: homozygous, at the depth of the retained state around.

    Such runs are common and short, so in a pure tumour their length, and the depth, tell them from LOH.
    """
    pair, rows = survey.signals.pair, survey.signals.rows
    gaps = pair.positions.diff().float().index_fill_(0, pair.lengths.cumsum(0)[:-1] - 1, torch.inf)
    prior = fit.states.prior
    minor, _ = minor_and_major(prior)
    transition = sticky(gaps, prior)
    retained = chain(depth.masked_fill(minor == 0, -torch.inf), transition).map()
    run = depth.gather(1, retained[:, None])[:, 0].index_add_(0, rows, homozygous)
    changes = (retained.diff() != 0) * (transition.redraw * prior[retained[1:]]).log()
    run[1:] += changes.nan_to_num(0, 0, 0) - gaps.nan_to_num(posinf=0) / INHERITED_LENGTH
    evidence = depth.index_add(0, rows, alleles)
    evidence[:, INHERITED] = run
    prior = fit.states.stretches.clone()
    prior[INHERITED] = survey.bases.sum() / INHERITED_SPACING
    prior /= prior.sum()
    return chain(evidence, sticky(gaps, prior), start=prior.log()).marginals()[:, INHERITED]
