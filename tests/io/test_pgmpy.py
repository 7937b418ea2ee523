import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pgmpy import models
from pgmpy.factors.discrete import DiscreteFactor
from torch.testing import assert_close

import genofactor as gf
from tests.inference.enumeration import Enumeration, random_graph, seeds

BIF = """network lawn {
}
variable rain {
  type discrete [ 2 ] { 2, 1 };
}
variable grass {
  type discrete [ 3 ] { dry, damp/wet, None };
}
probability ( rain ) {
  table 0.25, 0.75;
}
probability ( grass | rain ) {
  (1) 0.5, 0.5, 0;
  (2) 0.1, 0.2, 0.7;
}"""


def read(tmp_path, text):
    (tmp_path / "lawn.bif").write_bytes(text.encode())
    return gf.read_bif(tmp_path / "lawn.bif")


@pytest.mark.parametrize("text", [BIF, BIF.replace("\n", " \r\n")])
def test_bif_rows_and_numeric_states_are_matched_by_name(tmp_path, text):
    graph = read(tmp_path, text)
    assert gf.infer(graph, {"rain": "2"}).marginals("grass").tolist() == pytest.approx([0.1, 0.2, 0.7])
    assert graph["grass"].states == ("dry", "damp/wet", "None")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "variable",
        BIF[:-20],
        BIF[: BIF.index("probability ( grass")],
        BIF.replace("  (1) 0.5, 0.5, 0;\n", ""),
        BIF.replace("(1)", "(3)"),
        BIF.replace("| rain", "| snow"),
        BIF.replace("0.25, 0.75", "-0.25, 1.25"),
        BIF.replace("0.1, 0.2, 0.7", "0.3, 0.7"),
        BIF.replace("| rain", "| " + ", ".join(["rain"] * 40)).replace("(1)", "//").replace("(2)", "//"),
    ],
)
def test_a_malformed_bif_is_refused(tmp_path, text):
    with pytest.raises(gf.InputError, match=r"lawn\.bif"):
        read(tmp_path, text)


@pytest.mark.parametrize("child_first", [True, False])
def test_a_bayesian_network_stays_one_with_its_state_names(tmp_path, child_first):
    graph = read(tmp_path, BIF)
    if not child_first:
        graph.add("reversed", graph.groups.pop("grass").table[0].T, "rain", "grass")
    model = gf.to_pgmpy(graph)
    assert isinstance(model, models.DiscreteBayesianNetwork)
    assert model.check_model()
    assert model.get_cpds("grass").get_value(grass="None", rain="2") == pytest.approx(0.7)


@given(seeds, st.sampled_from(["auto", "markov", "factor"]))
def test_any_graph_makes_the_round_trip_and_pgmpy_agrees_on_its_total(seed, kind):
    graph, _ = random_graph(seed)
    model, truth = gf.to_pgmpy(graph, kind=kind), Enumeration(graph)
    assert model.check_model()
    assert model.get_partition_function() == pytest.approx(truth.log_partition.exp().item())
    back = gf.from_pgmpy(model)
    assert list(back.arrays) == ["a[0]", "a[1]", "a[2]", "b[0]", "b[1]", "c"]
    assert_close(Enumeration(back).scores, truth.scores)


def test_equal_factors_both_count_and_states_in_another_order_are_aligned():
    model = models.DiscreteMarkovNetwork()
    model.add_node(7)
    tables = [("ab", [1, 2]), ("ab", [1, 2]), ("ba", [1, 10])]
    model.add_factors(*(DiscreteFactor([7], [2], values, state_names={7: list(order)}) for order, values in tables))
    assert gf.infer(gf.from_pgmpy(model)).marginals("7").tolist() == pytest.approx([10 / 14, 4 / 14])


def test_models_that_cannot_be_converted_are_refused():
    with pytest.raises(gf.InputError, match="no conditional table for 'a', 'b'"):
        gf.from_pgmpy(models.DiscreteBayesianNetwork([("a", "b")]))
    with pytest.raises(gf.InputError, match="no factor holds 'a', 'b'"):
        gf.from_pgmpy(models.DiscreteMarkovNetwork([("a", "b")]))
    with pytest.raises(gf.InputError, match="not str"):
        gf.from_pgmpy("asia")
    for other in (models.JunctionTree(), models.DynamicBayesianNetwork()):
        with pytest.raises(gf.InputError, match=f"not {type(other).__name__}"):
            gf.from_pgmpy(other)
    with pytest.raises(gf.InputError, match="one table for each variable"):
        gf.to_pgmpy(random_graph(0)[0], kind="bayesian")


@pytest.mark.parametrize("name", ["asia", "child", "alarm", "hailfinder"])
def test_published_networks_give_their_answers(data, name):
    answers = json.loads((data / f"graphs/bif/{name}.answers.json").read_text())
    graph = gf.read_bif(data / f"graphs/bif/{name}.bif.gz")
    posterior = gf.infer(graph, answers["evidence"])
    assert posterior.log_partition.item() / math.log(10) == pytest.approx(answers["log10_evidence"])
    for variable, chances in answers["marginals"].items():
        np.testing.assert_allclose(
            posterior.marginals(variable), [chances[s] for s in graph[variable].states], atol=1e-9
        )
    best = gf.infer(graph, {variable: posterior.map(variable) for variable in graph.arrays})
    assert best.log_partition.dtype == torch.float64
    assert best.log_partition.item() / math.log(10) == pytest.approx(answers["log10_map_joint"])
