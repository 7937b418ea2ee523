"""Exact inference against the answers for the UAI 2014 competition's models and the bnlearn networks.

It runs under a 4 GB cap on memory, and ends with two grids that are too large, to time their refusal.
"""

import json
import math
import resource
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

import genofactor as gf
from experiments.measuring import DATA, print_table
from genofactor.inference.posterior import Posterior
from genofactor.io.answers import answers
from genofactor.io.evidence import read_cases

UAI, BIF = DATA / "graphs" / "uai", DATA / "graphs" / "bif"
CAP_BYTES = 4 * 10**9


def log10_score(posterior: Posterior) -> float:
    """The MAP assignment's score, summed straight from the tables."""
    best = {name: int(posterior.map(name)) for name in posterior.graph.arrays}
    groups = posterior.graph.groups.values()
    scores = (group.dense()[(0, *(best[member.variables.name] for member in group.scope))] for group in groups)
    return float(sum(scores)) / math.log(10)


def published(name: str, task: str) -> np.ndarray:
    return np.array((UAI / f"{name}.uai.{task}").read_text().split()[1:], float)


def competition_model(known: Mapping[Any, Any]) -> list[object]:
    name = known["name"]
    graph = gf.read_uai(next(path for path in (UAI / f"{name}.uai", UAI / f"{name}.uai.gz") if path.exists()))
    began = time.perf_counter()
    try:
        posterior = gf.infer(graph, read_cases(UAI / f"{name}.uai.evid", graph).evidence)
        marginals = [[len(array.states), *posterior.marginals(array).tolist()] for array in graph.arrays.values()]
    except gf.InputError as error:
        return [name, f"{time.perf_counter() - began:.2f}", error, "", ""]
    seconds = time.perf_counter() - began
    same_total = float(f"{answers(posterior, 'PR').item():.6g}") == published(name, "PR")[0]
    marginal_error = np.abs(np.concatenate(marginals) - published(name, "MAR")[1:]).max()
    score_error = abs(log10_score(posterior) - known["log10_map_exact"])
    return [name, f"{seconds:.2f}", same_total, f"{marginal_error:.1e}", f"{score_error:.0e}"]


def network(name: str) -> list[str]:
    known = json.loads((BIF / f"{name}.answers.json").read_text())
    graph = gf.read_bif(BIF / f"{name}.bif.gz")
    posterior = gf.infer(graph, known["evidence"])
    marginal_error = max(
        abs(chances[state] - ours)
        for variable, chances in known["marginals"].items()
        for state, ours in zip(graph[variable].states, posterior.marginals(variable).tolist(), strict=True)
    )
    total_error = abs(answers(posterior, "PR").item() - known["log10_evidence"])
    errors = total_error, marginal_error, abs(log10_score(posterior) - known["log10_map_joint"])
    return [name, *(f"{error:.0e}" for error in errors)]


def refusal(side: int) -> list[object]:
    graph, site = gf.FactorGraph(), torch.arange(side**2).view(side, side)
    z = graph.variables("z", side**2, 2)
    graph.add("across", torch.eye(2), z[site[:, :-1]], z[site[:, 1:]])
    graph.add("down", torch.eye(2), z[site[:-1]], z[site[1:]])
    began, outcome = time.perf_counter(), "answered"
    try:
        gf.infer(graph).marginals()
    except gf.InputError as error:
        outcome = str(error)
    return [f"{side} × {side}", f"{time.perf_counter() - began:.1f}", outcome]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    torch.set_num_threads(1)
    models = pd.read_csv(UAI / "INDEX.tsv", sep="\t").to_dict("records")
    header = ["model", "seconds for MAR", "PR to its digits", "MAR error", "MAP score error"]
    print_table(header, map(competition_model, models))
    networks = pd.read_csv(BIF / "INDEX.tsv", sep="\t")["name"]
    print_table(["network", "PR error", "MAR error", "MAP score error"], map(network, networks))
    print_table(["grid", "seconds", "outcome"], map(refusal, (35, 100, 1000)))
