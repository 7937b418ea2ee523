"""``genofactor infer``."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from genofactor.cli.options import Device, Quiet, Threads, set_up
from genofactor.errors import InputError

if TYPE_CHECKING:
    from genofactor.factors.graph import FactorGraph


class Task(StrEnum):
    PR = "PR"
    MAR = "MAR"
    MAP = "MAP"


class Method(StrEnum):
    EXACT = "exact"
    LOOPY = "loopy"


def infer(
    model: Annotated[Path, typer.Argument(help="A .uai or .bif file, plain or gzip.")],
    task: Annotated[
        Task,
        typer.Option(
            case_sensitive=False, help="PR: log10 of the evidence's chance. MAR: marginals. MAP: best states."
        ),
    ] = Task.MAR,
    evidence: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A UAI evidence file, or a table of named states.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write a table with names instead.")
    ] = None,
    method: Annotated[Method, typer.Option(help="loopy is approximate, for models too large.")] = Method.EXACT,
    max_memory: Annotated[
        float | None, typer.Option(metavar="GB", min=0, help="For exact inference.  [default: half of all]")
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(min=1, help="The most for loopy inference.  [default: 1000]")
    ] = None,
    damping: Annotated[
        float | None, typer.Option(help="Weight of old loopy messages, from 0 to below 1.  [default: 0.5]")
    ] = None,
    device: Device = "cpu",
    threads: Threads = None,
    quiet: Quiet = False,
) -> None:
    """Answer a query on a graphical model, in the UAI result format on standard output."""
    options = _options(method, max_memory=max_memory and max_memory * 1e9, iterations=iterations, damping=damping)
    for path in filter(None, (model, evidence)):
        path.stat()  # a mistyped name should not wait for torch to load

    from genofactor.inference.infer import infer
    from genofactor.io.answers import answer_table, answers, uai_lines
    from genofactor.io.evidence import Cases, read_cases
    from genofactor.io.output import output_file
    from genofactor.io.table import naming, write_table

    graph = _read_model(model).to(set_up(device=device, threads=threads))
    cases = read_cases(evidence, graph) if evidence else Cases({})
    with naming(model), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        posterior = infer(graph, cases.evidence, **options)
        values = answers(posterior, task)
        impossible = (~posterior.possible).nonzero()[:, 0].tolist() if len(values) > 1 else []
    if len(impossible) == len(values):
        raise InputError(f"{evidence}: the evidence has probability zero in every case")
    notes = [str(warning.message) for warning in caught]
    if impossible:
        share = f"{len(impossible):,} of {len(values):,} cases"
        first = repr(cases.names[impossible[0]]) if cases.names else impossible[0] + 1
        notes.append(f"the evidence has probability zero in {share}, first in case {first}")
    for note in [] if quiet else dict.fromkeys(notes):
        typer.echo(f"Warning: {note}", err=True)
    if output:
        with output_file(output, inputs=[model, evidence]) as scratch:
            write_table(answer_table(posterior, task, values, cases.names), scratch)
    else:
        for line in uai_lines(posterior, task, values):
            typer.echo(line)


def _options(method: Method, **flags: float | None) -> dict[str, Any]:
    """Keywords for ``infer``. A flag of the other method is refused, since it suggests that the wrong one would run."""
    given = {name: value for name, value in flags.items() if value is not None}
    for name in given:
        if method is not (owner := Method.EXACT if name == "max_memory" else Method.LOOPY):
            raise InputError(f"--{name.replace('_', '-')} is for --method {owner}: use that method, or leave it out")
    return {"method": "elimination" if method is Method.EXACT else "loopy", **given}


def _read_model(path: Path) -> "FactorGraph":
    from genofactor.io.pgmpy import read_bif
    from genofactor.io.uai import read_uai

    return read_bif(path) if ".bif" in map(str.lower, path.suffixes) else read_uai(path)
