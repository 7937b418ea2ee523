"""``gf.CRF`` on one thread: a training step and decoding beside pytorch-crf, and a whole fit beside crfsuite."""

import tempfile
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pycrfsuite
import torch
import torchcrf
from scipy import optimize, sparse
from threadpoolctl import threadpool_limits
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

import genofactor as gf
from experiments.measuring import DATA, best_times, print_table

SHAPES = ((32, 128, 9), (64, 512, 9), (64, 512, 16), (32, 256, 32), (32, 128, 64))  # batch, T, S
STEPS = 5  # timed in a row, as a training loop runs them
LABELS, REACH, RIDGE = "_eh", 6, 1.0  # residues are read this far to either side; crfsuite's c2
OBJECTIVE, MARGIN = 6078.94, 0.1  # crfsuite's optimum


def repeat(call: Callable[[torch.nn.Module], object], crf: torch.nn.Module) -> None:
    for _ in range(STEPS):
        call(crf)


def beside_pytorch_crf(batch: int, sites: int, states: int) -> list[object]:
    torch.manual_seed(0)
    peer, ours = torchcrf.CRF(states, batch_first=True), gf.CRF(states)
    ours.load_state_dict(peer.state_dict())
    emissions, labels = torch.randn(batch, sites, states, requires_grad=True), torch.randint(states, (batch, sites))

    def step(crf: torch.nn.Module) -> tuple[torch.Tensor, ...]:
        loss = -crf(emissions, labels).sum()
        return loss, *torch.autograd.grad(loss, [emissions, *crf.parameters()])

    assert_close(step(ours), step(deepcopy(peer).double()), rtol=1e-4, atol=1e-3, check_dtype=False)
    row: list[object] = [f"{batch} × {sites}", states]
    for call in (step, torch.no_grad()(lambda crf: crf.decode(emissions))):
        runs = {name: partial(repeat, call, crf) for name, crf in (("ours", ours), ("peer", peer))}
        mine, theirs = (seconds / STEPS * 1e3 for seconds in best_times(runs, repeats=3).values())
        row += [f"{mine:.2f} / {theirs:.1f}", f"{theirs / mine:.0f}x"]
    return row


@dataclass(frozen=True)
class Protein:
    attributes: list[list[str]]
    labels: list[str]


def read_proteins(path: Path) -> list[Protein]:
    proteins = []
    for block in path.read_text().split("<>")[1:]:
        rows = [fields for fields in map(str.split, block.splitlines()) if len(fields) == 2]
        padded = "." * REACH + "".join(residue for residue, _ in rows) + "." * REACH
        windows = (padded[site : site + 2 * REACH + 1] for site in range(len(rows)))
        attributes = [["bias", *(f"{offset}{residue}" for offset, residue in enumerate(each))] for each in windows]
        proteins.append(Protein(attributes, [label for _, label in rows]))
    return proteins


def our_fit(proteins: list[Protein]) -> Callable[[], tuple[float, int]]:
    """L-BFGS until the objective is within the margin. As for the peer, attributes are indexed beforehand."""
    labels = pad_sequence([torch.tensor([LABELS.index(label) for label in each.labels]) for each in proteins], True, -1)
    names, columns = np.unique([site for each in proteins for site in each.attributes], return_inverse=True)
    rows = np.flatnonzero(labels >= 0).repeat(columns.shape[1])
    design = sparse.csr_array((np.ones(columns.size), (rows, columns.ravel())), (labels.numel(), len(names)))
    transposed, lengths = design.T.tocsr(), (labels >= 0).sum(1)
    crf = gf.CRF(len(LABELS)).double()
    for ends in (crf.start_transitions, crf.end_transitions):  # crfsuite has none
        ends.requires_grad_(False).zero_()

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        transitions, weights = np.split(flat.reshape(-1, len(LABELS)), [len(LABELS)])
        crf.transitions.data = torch.from_numpy(transitions)
        emissions = torch.from_numpy(design @ weights).view(*labels.shape, -1).requires_grad_()
        loss = -crf.log_likelihood(emissions, labels, lengths).sum()
        by_transition, by_emission = torch.autograd.grad(loss, [crf.transitions, emissions])
        gradient = np.concatenate([by_transition.numpy(), transposed @ by_emission.flatten(0, 1).numpy()])
        return loss.item() + RIDGE * flat @ flat, gradient.ravel() + 2 * RIDGE * flat

    def stop_when_reached(intermediate_result: optimize.OptimizeResult) -> None:
        if intermediate_result.fun < OBJECTIVE + MARGIN:
            raise StopIteration

    def fit() -> tuple[float, int]:
        start = np.zeros((len(names) + len(LABELS)) * len(LABELS))
        options = {"maxcor": 40}
        found = optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=stop_when_reached, options=options
        )
        return found.fun, found.nit

    return fit


def crfsuite_fit(proteins: list[Protein], *, stop_when_reached: bool) -> Callable[[], tuple[float, int]]:
    trainer = pycrfsuite.Trainer(verbose=False)
    for protein in proteins:
        trainer.append(protein.attributes, protein.labels)
    trainer.set_params({"c1": 0, "c2": RIDGE, "feature.possible_states": True, "feature.possible_transitions": True})

    def fit() -> tuple[float, int]:
        with tempfile.NamedTemporaryFile() as model:
            trainer.train(model.name)
        return trainer.logparser.last_iteration["loss"], trainer.logparser.last_iteration["num"]

    if stop_when_reached:
        fit()
        reached = (each["num"] for each in trainer.logparser.iterations if each["loss"] < OBJECTIVE + MARGIN)
        trainer.set("max_iterations", next(reached))
    return fit


def beside_crfsuite() -> Iterator[list[object]]:
    proteins = read_proteins(DATA / "graphs/secstruct/protein-secondary-structure.train")
    fits = {
        "`gf.CRF` and scipy's L-BFGS, stopped within 0.1": our_fit(proteins),
        "crfsuite, stopped within 0.1": crfsuite_fit(proteins, stop_when_reached=True),
        "crfsuite, its own stopping rule": crfsuite_fit(proteins, stop_when_reached=False),
    }
    for name, seconds in best_times(fits, repeats=3).items():
        reached, iterations = fits[name]()
        yield [name, f"{reached:.2f}", iterations, f"{seconds:.2f}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        header = ["batch × T", "S", "training step ms, ours / pytorch-crf", "gain", "decoding ms", "gain"]
        print_table(header, (beside_pytorch_crf(*shape) for shape in SHAPES))
        print_table(["trainer", "objective", "iterations", "seconds"], beside_crfsuite())
