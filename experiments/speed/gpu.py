"""Every GPU figure, budgeted to take under ten minutes.

    python -m experiments.speed.gpu
    TRITON_INTERPRET=1 python -m experiments.speed.gpu --tiny    # checks this script on the CPU; its times mean nothing

The peers are pytorch-crf, torch-struct and flash-semicrf. One that is not installed is listed as such.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import genofactor as gf
from experiments.measuring import best_times, print_table
from experiments.speed import gpu_jobs
from experiments.speed.gpu_jobs import Call, normal
from genofactor.inference.chain import posterior

ENGINES = ("torch", "triton")
CHROMOSOMES = 22
SECONDS_PER_JOB = 40  # a job's batch stops growing where the next size would pass this
GROWTH = 4


@dataclass(frozen=True)
class Job:
    name: str
    make: Callable[..., Call]
    smallest: int
    largest: int
    tiny: dict[str, Any]
    chains: bool = False  # whether the choice of chain engine matters


JOBS = [
    Job("CRF step, sequences", gpu_jobs.crf_step, 1, 4096, {"sites": 4, "states": 2}, chains=True),
    Job("LOH from genotypes, pairs", gpu_jobs.genotype_loh, 1, 64, {"sites": 1000}, chains=True),
    Job("LOH from read counts, pairs", gpu_jobs.allelic_loh, 1, 64, {"sites": 1000}, chains=True),
    Job("fused SVM, penalties", gpu_jobs.svm_path, 1, 1024, {"probes": 60}),
    Job("overlap, clones", gpu_jobs.overlap_pairs, 250, 64_000, {"probes": 100}),
    Job("elimination, grids", partial(gpu_jobs.grid_marginals, side=10, method="elimination"), 1, 4096, {"side": 3}),
    Job("loopy BP, grids", partial(gpu_jobs.grid_marginals, side=100, method="loopy"), 1, 1024, {"side": 3}),
]


def seconds(call: Call, device: str, *, engine: str = "torch", repeats: int = 5) -> float:
    """The best time of a call until the device has finished it, with that chain engine as the device's default."""

    def finished() -> None:
        call()
        if device == "cuda":
            torch.cuda.synchronize()

    with mock.patch.object(posterior, "CUDA_ENGINE", engine):
        return best_times({"call": finished}, repeats=repeats)["call"]


def genomes(unary: Tensor, device: str) -> Any:
    """The LOH chain on ``(genomes, sites, 2)`` evidence, in chromosomes of equal length."""
    graph, sites = gf.FactorGraph(), unary.shape[1]
    z = graph.variables("z", [len(part) for part in torch.arange(sites).tensor_split(CHROMOSOMES)], states=2)
    prior = torch.tensor([0.8, 0.2], dtype=torch.float64, device=device)
    graph.add("start", prior.log(), z.first)
    graph.add("evidence", unary.to(device), z)
    graph.add("transition", gf.haldane(6000 * normal(sites - CHROMOSOMES, device=device).exp(), prior), *z.neighbours)
    return graph


def agreement(rows: int, sites: int, device: str) -> Iterator[list[object]]:
    unary = normal(rows, sites, 2, device="cpu")
    expected = gf.infer(genomes(unary, "cpu"))
    for engine in ENGINES:
        found = gf.infer(genomes(unary, device), engine=engine)
        error = (found.marginals("z").cpu() - expected.marginals("z")).abs().max()
        yield [engine, int((found.map("z").cpu() != expected.map("z")).sum()), f"{error:.1e}"]


def decode(graph: Any, engine: str) -> Tensor:
    return gf.infer(graph, engine=engine).map("z")


def decoding(rows: int, sites: int, device: str) -> Iterator[list[object]]:
    """Bandwidth counts the evidence read once and the paths written once, against a copy on the same card."""
    unary = torch.randn(rows, sites, 2, dtype=torch.float64, device=device)
    graph, least_bytes = genomes(unary, device), unary.nbytes + rows * sites * torch.int64.itemsize
    ceiling = 2 * unary.nbytes / seconds(partial(torch.empty_like(unary).copy_, unary), device)
    for engine in ENGINES:
        taken = seconds(partial(decode, graph, engine), device, repeats=3)
        yield [engine, f"{1e3 * taken:.1f}", f"{least_bytes / taken / ceiling:.1%} of {ceiling / 1e9:.0f} GB/s"]


def pytorch_crf(emissions: Tensor, labels: Tensor) -> Call:
    from torchcrf import CRF

    crf = CRF(emissions.shape[2], batch_first=True).to(emissions.device)
    return lambda: crf(emissions, labels).backward()


def torch_struct(emissions: Tensor, labels: Tensor) -> Call:
    from torch_struct import LinearChain

    transition = emissions.new_zeros(emissions.shape[2], emissions.shape[2]).requires_grad_()

    def step() -> None:
        edges = emissions[:, 1:, :, None] + transition  # [to, from]
        edges[:, 0] += emissions[:, 0, None, :]
        score = emissions.gather(2, labels[..., None]).sum() + transition[labels[:, 1:], labels[:, :-1]].sum()
        (score - LinearChain().sum(edges).sum()).backward()

    return step


def flash_semicrf(emissions: Tensor, labels: Tensor) -> Call:
    from flash_semicrf import SemiMarkovCRFHead

    head = SemiMarkovCRFHead(emissions.shape[2], max_duration=1).to(emissions.device)
    lengths = labels.new_full(labels.shape[:1], labels.shape[1])
    return lambda: head.compute_loss(emissions, lengths, labels).backward()


def training(rows: int, sites: int, states: int, device: str) -> Iterator[list[object]]:
    step = gpu_jobs.crf_step(rows, device, sites=sites, states=states)
    ours = {engine: seconds(step, device, engine=engine, repeats=20) for engine in ENGINES}

    def row(name: str, taken: float) -> list[object]:
        return [name, f"{1e3 * taken:.2f}", f"{taken / ours['triton']:.1f}"]

    yield from (row(f"genofactor, {engine}", taken) for engine, taken in ours.items())
    for name, peer in {
        "pytorch-crf": pytorch_crf,
        "torch-struct": torch_struct,
        "flash-semicrf": flash_semicrf,
    }.items():
        try:
            yield row(name, seconds(peer(*gpu_jobs.crf_batch(rows, sites, states, device)), device, repeats=3))
        except ModuleNotFoundError:
            yield [name, "not installed", ""]


def batch_job(job: Job, device: str, tiny: bool) -> Iterator[list[object]]:
    """Times at growing batch sizes; the first at which the GPU wins is marked."""
    make = partial(job.make, **job.tiny) if tiny else job.make
    size, won, deadline = job.smallest, False, time.perf_counter() + SECONDS_PER_JOB
    while size <= (job.smallest if tiny else job.largest):
        on_cpu, call = seconds(make(size, "cpu"), "cpu", repeats=2), make(size, device)
        on_gpu = [seconds(call, device, engine=engine, repeats=2) for engine in ENGINES[: 1 + job.chains]]
        first_win, won = min(on_gpu) < on_cpu and not won, won or min(on_gpu) < on_cpu
        times = [f"{1e3 * taken:,.1f}" for taken in (on_cpu, *on_gpu)]
        yield [job.name, size, *times, *[""] * (not job.chains), "GPU wins from here" if first_win else ""]
        if time.perf_counter() + 3 * GROWTH * (on_cpu + sum(on_gpu)) > deadline:  # each call runs three times
            return
        size *= GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="tiny sizes on the CPU")
    tiny = parser.parse_args().tiny
    if not (tiny or torch.cuda.is_available()):
        parser.error("there is no CUDA card here; --tiny checks the script without one")
    device, rows, sites = ("cpu", 2, 3 * CHROMOSOMES) if tiny else ("cuda", 256, 500_000)
    card = "no card" if tiny else torch.cuda.get_device_name()
    print(f"{card}; {torch.get_num_threads()} CPU threads; torch {torch.__version__}\n")
    print_table(["engine", "states unlike the CPU's", "largest error of a marginal"], agreement(4, sites, device))
    print_table(["CRF step", "ms", "times the Triton engine's"], training(rows, *(8, 3) if tiny else (512, 16), device))
    print_table([f"{rows} genomes of {sites:,} sites", "ms", "share of bandwidth"], decoding(rows, sites, device))
    print_table(
        ["job", "batch", "CPU ms", "GPU ms", "GPU ms, Triton chains", ""],
        (row for job in JOBS for row in batch_job(job, device, tiny)),
    )


if __name__ == "__main__":
    main()
