"""``genofactor overlap``."""

from pathlib import Path

import typer

from genofactor.cli.options import OutputFolder, Seed

app = typer.Typer(no_args_is_help=True, help="Find overlaps between clones from their fingerprints.")


def simulate(output: OutputFolder, seed: Seed = 0) -> None:
    """Clone fingerprints, with known positions."""
    raise NotImplementedError


def demo(folder: Path, *, seed: int, device: str) -> str:
    """Write simulated inputs, results and ``report.html`` into ``folder``; return a sentence that scores them."""
    raise NotImplementedError
