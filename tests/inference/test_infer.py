import inspect

import pytest
import torch
from torch.testing import assert_close

import genofactor as gf
from genofactor.inference.chain.posterior import ChainPosterior
from genofactor.inference.elimination.posterior import EliminationPosterior
from genofactor.inference.infer import OPTIONS
from genofactor.inference.loopy.posterior import LoopyPosterior
from tests.inference.enumeration import Enumeration


def chain(*, skip):
    graph = gf.FactorGraph()
    z = graph.variables("z", 5, 2)
    graph.add("unary", torch.linspace(-1, 1, 10, dtype=torch.float64).view(5, 2).square(), z)
    graph.add("transition", torch.eye(2, dtype=torch.float64), *z.neighbours)
    if skip:
        graph.add("skip", 0.3 * torch.eye(2, dtype=torch.float64), z[:-2], z[2:])
    return graph


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("engine", ["auto", "numba", "torch"])
@pytest.mark.parametrize("max_memory", [None, 10**6, torch.inf])
def test_auto_takes_the_options_of_either_exact_engine(skip, engine, max_memory):
    graph = chain(skip=skip)
    posterior = gf.infer(graph, engine=engine, max_memory=max_memory, lengths=None)
    assert_close(posterior.marginals(), Enumeration(graph).marginals("z"))


def test_the_listed_options_are_those_that_the_engines_take():
    engines = {"chain": ChainPosterior, "elimination": EliminationPosterior, "loopy": LoopyPosterior}
    for method, engine in engines.items():
        assert set(OPTIONS[method]) == set(inspect.signature(engine).parameters) - {"graph", "observations"}
    assert set(OPTIONS["auto"]) == {*OPTIONS["chain"], *OPTIONS["elimination"]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"memory": 1}, "no option 'memory'; it has engine, lengths, max_memory$"),
        ({"damping": 0.3}, "It belongs to method='loopy'"),
        ({"method": "loopy", "max_memory": 1}, "it has engine, iterations, damping, tolerance"),
        ({"method": "bp"}, "unknown method"),
        ({"lengths": 3}, "not a chain"),
        ({"engine": "triton"}, "no engine 'triton'; it has auto, numba, torch"),
        *[({"max_memory": size}, "number of bytes") for size in ("4GB", -1, torch.nan)],
    ],
)
def test_an_option_that_cannot_apply_is_refused_with_those_that_can(options, cause):
    with pytest.raises(gf.InputError, match=cause):
        gf.infer(chain(skip=True), **options)


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_an_empty_batch_has_empty_answers(engine):
    graph, rows = chain(skip=True), {"z": torch.zeros(0, 5, dtype=torch.long)}
    assert gf.infer(graph, rows, engine=engine).top_k(3).paths.shape == (0, 0, 5)
    loopy = gf.infer(graph, rows, method="loopy", engine=engine, iterations=1e2)
    assert (loopy.marginals().shape, loopy.map().shape, loopy.log_partition.shape) == ((0, 5, 2), (0, 5), (0,))


@pytest.mark.parametrize("method", ["chain", "elimination", "loopy"])
@pytest.mark.parametrize(
    "query",
    [
        lambda posterior: posterior.log_partition,
        lambda posterior: posterior.entropy,
        lambda posterior: posterior.marginals()[1, 0],
        lambda posterior: posterior.factor_marginals("transition")[1, 0, 0],
        lambda posterior: posterior.log_prob([0, 1, -1, 1, 0]),
    ],
)
def test_a_look_under_no_grad_costs_a_later_loss_no_gradient(method, query):
    graph = chain(skip=False)
    table = graph.group("unary").table.requires_grad_()
    posterior = gf.infer(graph, method=method)
    with torch.no_grad():
        query(posterior)
    fresh = gf.infer(graph, method=method)
    assert_close(torch.autograd.grad(query(posterior), table), torch.autograd.grad(query(fresh), table))


@pytest.mark.parametrize("method", ["chain", "elimination", "loopy"])
def test_a_variable_takes_the_lowest_of_its_tied_states(method):
    graph = gf.FactorGraph()
    z = graph.variables("z", 6, 3)
    graph.add("unary", torch.tensor([-1.0, 0, 0]), z)
    graph.add("transition", torch.eye(3), *z.neighbours)
    assert gf.infer(graph, method=method).map().tolist() == [1] * 6
