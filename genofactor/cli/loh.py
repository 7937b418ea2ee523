"""``genofactor loh``."""

from pathlib import Path

import typer

from genofactor.cli.options import OutputFolder, Seed

app = typer.Typer(no_args_is_help=True, help="Call loss of heterozygosity in tumours.")


def simulate(output: OutputFolder, seed: Seed = 0) -> None:
    """A tumour and its normal, with known LOH."""
    raise NotImplementedError


def demo(folder: Path, *, seed: int, device: str) -> str:
    """Write simulated inputs, results and ``report.html`` into ``folder``; return a sentence that scores them."""
    raise NotImplementedError
