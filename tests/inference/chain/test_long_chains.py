"""Chains too long to enumerate: the engines against hmmlearn and against each other."""

import numpy as np
import pytest
import torch
from hmmlearn import _hmmc
from torch.testing import assert_close

import genofactor as gf

ENGINES = ["numba", "torch"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("states", [1, 2, 11])
def test_a_long_chain_matches_hmmlearn(engine, states):
    unary, transition, start = 3 * normal(5003, states), normal(states, states), normal(states)
    posterior = gf.chain(unary, transition, start=start, engine=engine)
    model = (start.exp().numpy(), transition.exp().numpy(), unary.numpy())
    total, forward = _hmmc.forward_log(*model)
    assert posterior.log_partition.item() == pytest.approx(total, rel=1e-12)
    np.testing.assert_allclose(posterior.marginals(), np.exp(forward + _hmmc.backward_log(*model) - total), atol=1e-8)
    np.testing.assert_array_equal(posterior.map(), _hmmc.viterbi(*model)[1])


@pytest.mark.parametrize("engine", ENGINES)
def test_single_precision_keeps_its_marginals_over_half_a_million_steps(engine):
    unary, transition = 2 * torch.randn(500_000, 2), torch.tensor([[0.999, 0.001], [0.002, 0.998]]).log()
    posterior = gf.chain(unary, transition, engine=engine)
    model = (np.ones(2), transition.double().exp().numpy())
    _, forward, scaling = _hmmc.forward_scaling(*model, unary.double().exp().numpy())
    expected = forward * _hmmc.backward_scaling(*model, unary.double().exp().numpy(), scaling) / scaling[:, None]
    assert posterior.marginals().dtype == torch.float32
    np.testing.assert_allclose(posterior.marginals(), expected, atol=1e-6)
    np.testing.assert_array_equal(posterior.map(), _hmmc.viterbi(*model, unary.double().numpy())[1])


@pytest.mark.parametrize("kind", ["shared", "by pair", "jump"])
@pytest.mark.parametrize("scale", [1, 500])
def test_engines_agree_on_ragged_batches_with_forbidden_states(kind, scale):
    unary = (scale * normal(3, 700, 3)).masked_fill(normal(3, 700, 3) > 2.2, -torch.inf)
    transition = {
        "shared": scale * normal(3, 3),
        "by pair": (scale * normal(3, 699, 3, 3)).masked_fill(normal(3, 699, 3, 3) > 2, -torch.inf),
        "jump": gf.Jump(normal(3, 699).sigmoid() ** 8, normal(3, 3).softmax(1)),
    }[kind]
    fast, plain = (gf.chain(unary, transition, [700, 65, 0], engine=engine) for engine in ENGINES)
    assert fast.possible.all()
    assert_close(fast.log_partition, plain.log_partition)
    assert_close(fast.marginals(), plain.marginals())
    assert_close(fast.entropy, plain.entropy)
    assert_close(fast.map(), plain.map())
    assert_close(fast.top_k(3).paths, plain.top_k(3).paths)
    assert_close(*(each.sample(2, generator=torch.Generator().manual_seed(1)) for each in (fast, plain)))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_jump_equals_its_own_table(engine):
    unary, jump = normal(2, 300, 3), gf.Jump(normal(299).sigmoid() ** 4, normal(2, 3).softmax(1))
    compact, dense = gf.chain(unary, jump, engine=engine), gf.chain(unary, jump.dense(), engine=engine)
    assert_close(compact.map(), dense.map())
    assert_close(compact.marginals(), dense.marginals())
    assert_close(compact.entropy, dense.entropy)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_state_far_below_the_smallest_double_can_come_back(engine):
    unary = torch.zeros(2001, 2, dtype=torch.float64)
    unary[:1000, 1], unary[1000:, 0] = -5, -5
    posterior = gf.chain(unary, torch.eye(2, dtype=torch.float64).log(), engine=engine)
    assert_close(posterior.marginals(), torch.tensor([-5.0, 0.0]).double().softmax(0).expand(2001, 2))


def test_a_switch_that_ties_over_many_sites_falls_at_one_place_on_every_engine():
    unary = torch.zeros(900, 2, dtype=torch.float64) + normal(900, 1)
    unary[0, 0], unary[-1, 1] = -30, -30
    paths = [gf.chain(unary, torch.tensor([[0.9, 0.1], [0.1, 0.9]]).double().log(), engine=e).map() for e in ENGINES]
    assert [path.tolist() for path in paths] == [[1] + [0] * 899] * 2


def test_threads_give_the_answers_of_one_thread():
    unary, transition, lengths = normal(5, 30_000, 2), normal(2, 2), [30_000, 10, 29_000, 1, 20_000]
    threads, answers = torch.get_num_threads(), []
    for count in (1, 3):
        torch.set_num_threads(count)
        posterior = gf.chain(unary, transition, lengths)
        answers.append((posterior.map(), posterior.marginals(), posterior.log_partition))
    torch.set_num_threads(threads)
    assert_close(*answers, rtol=0, atol=0)


def test_more_states_than_the_kernels_take_go_to_the_torch_engine():
    unary, transition = normal(2, 300), normal(300, 300)
    expected = (unary[0, :, None] + transition + unary[1]).logsumexp((0, 1))
    assert_close(gf.chain(unary, transition).log_partition, expected)
