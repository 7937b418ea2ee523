"""``genofactor demo``."""

from pathlib import Path

import typer

from genofactor.cli import loh, overlap, svm
from genofactor.cli.options import Device, OutputFolder, Quiet, Seed, Threads, progress, set_up

_PARTS = {
    "loh": ("Loss of heterozygosity", loh.demo),
    "svm": ("Copy-number classification", svm.demo),
    "overlap": ("Clone overlap", overlap.demo),
}


def demo(
    output: OutputFolder = Path("genofactor-demo"),
    device: Device = "cpu",
    threads: Threads = None,
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Run all three models on simulated data, and score them against the truth."""
    from genofactor.io.output import output_folder
    from genofactor.report.page import Section, write_page

    set_up(device=device, threads=threads, seed=seed)
    sections = []
    with output_folder(output, "demo") as folder, progress(quiet) as step:
        for done, (name, (title, run)) in enumerate(_PARTS.items()):
            step(title, done, len(_PARTS))
            (folder / name).mkdir()
            score = run(folder / name, seed=seed, device=device)
            sections.append(Section(title, score, links={"Open the report": f"{name}/report.html"}))
        answer = "Three models, each run on simulated data and scored against the truth."
        write_page(folder / "index.html", title="genofactor demo", answer=answer, sections=sections)
    if not quiet:
        for section in sections:
            typer.echo(f"{section.title}: {section.text}")
        typer.echo(f"Open {output / 'index.html'}")
