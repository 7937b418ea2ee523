import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.testing import assert_close

import genofactor as gf
from tests.inference.enumeration import Enumeration, random_graph, seeds

engines = pytest.mark.parametrize("engine", ["auto", "torch"])
batches = st.sampled_from([(), (2, 3)])
EXACT = {"atol": 1e-11, "rtol": 1e-11}


def exact(graph, evidence=None, **options):
    return gf.infer(graph, evidence, method="elimination", **options)


def possible_case(seed, **options):
    graph, evidence = random_graph(seed, **options)
    truth = Enumeration(graph, evidence)
    assume(truth.log_partition.ndim or truth.log_partition > -torch.inf)
    return graph, evidence, truth


@engines
@given(seeds, batches, st.sampled_from([1.0, 400.0]))
def test_sums_match_enumeration(engine, seed, batch, spread):
    graph, evidence, truth = possible_case(seed, batch=batch, spread=spread)
    posterior = exact(graph, evidence, engine=engine)
    assert_close(posterior.log_partition, truth.log_partition, **EXACT)
    assert_close(posterior.entropy, torch.special.entr(truth.probabilities).sum(-1), atol=1e-9, rtol=0)
    for name in graph.arrays:
        assert_close(posterior.marginals(name), truth.marginals(name), **EXACT)
    for name in graph.groups:
        assert_close(posterior.factor_marginals(name), truth.factor_marginals(name), **EXACT)


@engines
@given(seeds, batches)
def test_map_has_the_best_score_and_marks_impossible_rows(engine, seed, batch):
    graph, evidence, truth = possible_case(seed, batch=batch)
    posterior = exact(graph, evidence, engine=engine)
    index = truth.index(posterior.map)
    assert_close(truth.scores.gather(-1, index.clamp(min=0)[..., None])[..., 0], truth.scores.amax(-1))
    assert torch.equal((posterior.map("a") == -1).all(-1), truth.log_partition == -torch.inf)


@given(seeds, batches, st.sampled_from([1, 7, 60]))
def test_top_k_lists_only_real_assignments_best_first(seed, batch, k):
    graph, evidence, truth = possible_case(seed, batch=batch)
    posterior = exact(graph, evidence)
    log_probs = truth.probabilities.log().movedim(-1, 0)
    found = min(k, int((log_probs > -torch.inf).sum(0).max()))
    best = posterior.top_k("a", k)
    assert_close(best.log_probs, log_probs.topk(found, 0).values)
    index = truth.index(lambda name: posterior.top_k(name, k).paths)
    assert_close(log_probs.gather(0, index.clamp(min=0)).masked_fill(index < 0, -torch.inf), best.log_probs)
    assert ((index.sort(0).values.diff(dim=0) > 0) | (index.sort(0).values[1:] < 0)).all()


@engines
@given(seeds, st.sampled_from([1.0, 400.0]))
def test_samples_follow_the_joint_distribution_across_arrays(engine, seed, spread):
    graph, evidence, truth = possible_case(seed, spread=spread)
    posterior, draws = exact(graph, evidence, engine=engine), 4000
    index = truth.index(lambda name: posterior.sample(name, draws, generator=torch.Generator().manual_seed(0)))
    share = torch.bincount(index, minlength=len(truth.scores)) / draws
    assert (truth.probabilities[index] > 0).all()
    assert ((share - truth.probabilities).abs() < 5 * (truth.probabilities / draws).sqrt() + 2 / draws).all()


@given(seeds, batches)
def test_log_prob_sums_out_negative_labels(seed, batch):
    graph, evidence, truth = possible_case(seed, batch=batch)
    labels = torch.tensor(np.random.default_rng(seed).integers(-1, 2, size=(*batch, 3)))
    expected = (truth.probabilities * truth.agrees("a", labels)).sum(-1).log()
    log_prob = exact(graph, evidence).log_prob("a", labels)
    assert_close(log_prob, expected, **EXACT)
    assert (log_prob <= 0).all()


@engines
@pytest.mark.parametrize("seed", range(4))
def test_gradients_match_finite_differences_beside_impossible_entries(engine, seed):
    graph, evidence = random_graph(seed, batch=(2,))
    table = graph.group("f0").table

    def answers(change):
        posterior = exact(graph.replace("f0", table + change), evidence, engine=engine)
        total = posterior.log_partition.nan_to_num(neginf=0)
        return total, posterior.marginals("a"), posterior.factor_marginals("f0"), posterior.entropy

    change = torch.zeros_like(table, requires_grad=True)
    assert torch.autograd.gradcheck(answers, change, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda change: answers(change)[0], change, fast_mode=True)
