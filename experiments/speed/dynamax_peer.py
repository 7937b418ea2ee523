"""dynamax's side of ``chains.py``: reads ``input.npz`` from a folder, saves its answers there and prints its times."""

import json
import os
import sys
import timeit
from pathlib import Path

import numpy as np


def main(folder: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # XLA sizes its thread pool by the cores that it may use
    import jax
    from dynamax.hidden_markov_model import hmm_posterior_mode, hmm_smoother

    jax.config.update("jax_enable_x64", True)
    given = np.load(folder / "input.npz")
    unary, tables = jax.device_put(given["unary"]), jax.device_put(np.exp(given["transition"]))
    start = jax.numpy.ones(unary.shape[1])
    # Compiled with only the wanted output, so that XLA drops the pair probabilities that the smoother also gives.
    calls = {
        "map": jax.jit(hmm_posterior_mode),
        "marginals": jax.jit(lambda *inputs: hmm_smoother(*inputs).smoothed_probs),
    }
    np.savez(folder / "output.npz", **{name: call(start, tables, unary) for name, call in calls.items()})
    times = {
        name: min(timeit.repeat(lambda call=call: call(start, tables, unary).block_until_ready(), number=1, repeat=3))
        for name, call in calls.items()
    }
    print(json.dumps(times))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
