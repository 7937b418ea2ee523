"""``genofactor svm``."""

from pathlib import Path

import typer

from genofactor.cli.options import OutputFolder, Seed

app = typer.Typer(no_args_is_help=True, help="Classify copy-number profiles with the fused SVM.")


def simulate(output: OutputFolder, seed: Seed = 0) -> None:
    """Labelled copy-number profiles, with known regions."""
    raise NotImplementedError


def demo(folder: Path, *, seed: int, device: str) -> str:
    """Write simulated inputs, results and ``report.html`` into ``folder``; return a sentence that scores them."""
    raise NotImplementedError
