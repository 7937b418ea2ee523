"""Time of the allelic model beside PSCBS on one chromosome of an array pair, and as genomes grow."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import genofactor as gf
from experiments.accuracy.allelic import PSCBS
from experiments.accuracy.allelic_data import pscbs_chr1
from experiments.measuring import best_times, command_usage, print_table
from genofactor.simulate.allelic import simulate_allelic


def in_process(table: pd.DataFrame) -> None:
    gf.call_loh(gf.Pair(table))


def command(table: pd.DataFrame, folder: Path) -> list[str | Path]:
    table.to_csv(folder / "pair.tsv", sep="\t", index=False)
    return [sys.executable, "-m", "genofactor", "loh", "call", folder / "pair.tsv", "-q", "-o", folder / "calls"]


def beside_pscbs(folder: Path) -> None:
    table = pscbs_chr1().rename(columns=lambda name: name.replace("tumour", "tumor"))
    ours = command(table, folder)
    commands = {"whole command": ours, "whole command, --no-report": [*ours, "--no-report"]}
    calls = {name: partial(command_usage, own) for name, own in commands.items()}
    times = best_times({"in process": partial(in_process, table), **calls}, repeats=2)
    start = time.perf_counter()
    inside = float(subprocess.check_output([*PSCBS, folder / "pair.tsv", folder / "segments.tsv"]))
    peer = dict.fromkeys(commands, time.perf_counter() - start) | {"in process": inside}
    rows = ([name, f"{own:.2f}", f"{peer[name]:.1f}", f"{peer[name] / own:.1f}"] for name, own in times.items())
    print_table(["", "genofactor, s", "PSCBS, s", "ratio"], rows)


def genomes(sizes: list[int], folder: Path) -> Iterator[list[str]]:
    for sites in sizes:
        tumor = simulate_allelic(sites, depth=30)
        for name, table in (("paired", tumor.table), ("tumour-only", tumor.tumor_only)):
            seconds = best_times({name: partial(in_process, table)}, repeats=1, warm_up=sites == sizes[0])[name]
            usage = command_usage(command(table, folder))
            yield [f"{sites:,}", name, f"{seconds:.1f}", f"{usage.seconds:.1f}", f"{usage.peak_megabytes:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="*", default=[400_000, 4_000_000])
    parser.add_argument("--no-pscbs", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.no_pscbs:
            beside_pscbs(Path(folder))
        print_table(
            ["sites", "input", "in process, s", "command, s", "command, MB"], genomes(arguments.sites, Path(folder))
        )


if __name__ == "__main__":
    main()
