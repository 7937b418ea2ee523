import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import genofactor as gf

QUERIES = {
    "log_partition": lambda posterior: posterior.log_partition,
    "marginals": lambda posterior: posterior.marginals(),
    "pairs": lambda posterior: posterior.factor_marginals("transition"),
    "entropy": lambda posterior: posterior.entropy,
    "log_prob": lambda posterior: posterior.log_prob(torch.tensor([[0, 1, 2, 2], [1, 0, -100, -100]])),
    "partial log_prob": lambda posterior: posterior.log_prob(torch.tensor([0, -1, 2, -1])),
}


def problem(kind, engine, query):
    generator = torch.Generator().manual_seed(0)
    shapes = {"shared": [(3, 3)], "by pair": [(2, 3, 3, 3)], "jump": [(3,), (2, 3)]}[kind]
    inputs = [
        torch.randn(shape, dtype=torch.float64, generator=generator, requires_grad=True)
        for shape in [(2, 4, 3), (3,), *shapes]
    ]
    forbidden = torch.zeros(4, 3, dtype=torch.float64)
    forbidden[1, 2] = -torch.inf

    def answer(unary, start, *weights):
        transition = gf.Jump(weights[0].sigmoid(), weights[1].softmax(-1)) if kind == "jump" else weights[0]
        return QUERIES[query](gf.chain(unary + forbidden, transition, [4, 2], start=start, engine=engine))

    return answer, inputs


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("engine", ["numba", "torch"])
@pytest.mark.parametrize("kind", ["shared", "by pair", "jump"])
def test_gradients_match_finite_differences(kind, engine, query):
    assert gradcheck(*problem(kind, engine, query), fast_mode=query != "log_partition")


@pytest.mark.parametrize("kind", ["shared", "jump"])
def test_log_partition_has_a_second_derivative(kind):
    assert gradgradcheck(*problem(kind, "numba", "log_partition"), fast_mode=True)


def test_autograd_sees_through_the_blocks_of_a_long_chain():
    generator = torch.Generator().manual_seed(0)
    inputs = [
        torch.randn(size, dtype=torch.float64, generator=generator, requires_grad=True) for size in [(70, 2), (2, 2)]
    ]
    assert gradcheck(lambda *tables: gf.chain(*tables).marginals(), inputs, fast_mode=True)
    assert gradgradcheck(lambda *tables: gf.chain(*tables).log_partition, inputs, fast_mode=True)


def test_a_redraw_chance_of_zero_has_its_true_slope():
    unary = torch.tensor([[0.9, 0.1], [0.2, 0.8]], dtype=torch.float64)
    redraw = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    gf.chain(unary.log(), gf.Jump(redraw, torch.tensor([0.5, 0.5]).double())).log_partition.backward()
    stayed, redrawn = 0.9 * 0.2 + 0.1 * 0.8, 0.5
    assert redraw.grad.item() == pytest.approx((redrawn - stayed) / stayed)
