"""PGMax's side of ``loopy_grid``, run by the Python of its own environment: ``pgmax_peer.py FOLDER``."""

import sys
import time
from pathlib import Path

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup

folder = Path(sys.argv[1])
grid = np.load(folder / "grid.npz")
variables = vgroup.NDVarArray(num_states=grid["unary"].shape[1], shape=(len(grid["unary"]),))
graph = fgraph.FactorGraph(variable_groups=variables)
pairs = [[variables[left], variables[right]] for left, right in grid["ends"].T.tolist()]
graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=grid["table"]))
inferer = infer.build_inferer(graph.bp_state, backend="bp")
start = inferer.init(evidence_updates={variables: grid["unary"]})
results = {}
for name, temperature in (("sum", 1.0), ("max", 0.0)):

    @jax.jit
    def solve(arrays: object, temperature: float = temperature) -> object:
        done = inferer.run(arrays, num_iters=int(grid["iterations"]), damping=0.5, temperature=temperature)
        beliefs = inferer.get_beliefs(done)
        return infer.get_marginals(beliefs)[variables] if temperature else beliefs[variables].argmax(-1)

    results[name], times = np.asarray(solve(start)), []
    for _ in range(2):
        began = time.perf_counter()
        jax.block_until_ready(solve(start))
        times.append(time.perf_counter() - began)
    results[f"{name}_seconds"] = min(times)
np.savez(folder / "results.npz", **results)
