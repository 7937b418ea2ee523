"""``genofactor loh``."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from genofactor.cli.loh_job import Job
from genofactor.cli.options import Device, Factors, NoReport, OutputFolder, Quiet, Seed, Threads, progress, set_up
from genofactor.errors import InputError

if TYPE_CHECKING:
    from genofactor.simulate.loh import SimulatedPair

DEMO_SITES = 100_000

app = typer.Typer(no_args_is_help=True, help="Call loss of heterozygosity in tumours.")

ModelName = StrEnum("ModelName", "allelic fitted crp hmm table1 nearest boundary")
Sex = StrEnum("Sex", "female male")
Noise = StrEnum("Noise", "low medium high")

Model = Annotated[
    ModelName | None,
    typer.Option(case_sensitive=False, help="[default: allelic for read counts or fractions, fitted for calls]"),
]
Genes = Annotated[Path | None, typer.Option(metavar="BED", exists=True, help="Genes to list in genes.tsv.")]
SnpMap = Annotated[
    Path | None,
    typer.Option(
        "--map", metavar="FILE", exists=True, help="Name, Chr and Position of each SNP, if the input has none."
    ),
]
NoPairCheck = Annotated[
    bool, typer.Option("--no-pair-check", help="Go on though the samples look unrelated or swapped.")
]
TumorOnly = Annotated[bool, typer.Option("--tumor-only", "--tumour-only", help="Leave out any normal.")]


@app.command()
def call(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", exists=True, help="VCF, BCF, pair table, FACETS pileup or Final Report.")
    ],
    output: OutputFolder,
    tumor: Annotated[
        str | None, typer.Option("--tumor", "--tumour", metavar="SAMPLE", help="The tumour's sample or column.")
    ] = None,
    normal: Annotated[
        str | None, typer.Option(metavar="SAMPLE|FILE", help="The normal's sample or column, or its own file.")
    ] = None,
    tumor_only: TumorOnly = False,
    snp_map: SnpMap = None,
    model: Model = None,
    purity: Annotated[float | None, typer.Option(min=0, max=1, help="Share of tumour cells, if known.")] = None,
    ploidy: Annotated[float | None, typer.Option(min=0, help="The tumour's mean copy number, if known.")] = None,
    sex: Annotated[Sex | None, typer.Option(case_sensitive=False, help="[default: from heterozygosity on X]")] = None,
    genes: Genes = None,
    no_pair_check: NoPairCheck = False,
    factors: Factors = None,
    device: Device = "cpu",
    threads: Threads = None,
    seed: Seed = 0,
    quiet: Quiet = False,
    no_report: NoReport = False,
) -> None:
    """Call LOH in one tumour, with or without its normal."""
    from genofactor.io.output import output_folder

    job = Job(
        source,
        tumor=tumor,
        normal=normal,
        tumor_only=tumor_only,
        snp_map=snp_map,
        genes=genes,
        model=model and model.value,
        purity=purity,
        ploidy=ploidy,
        sex=sex and sex.value,
        factors=tuple(factors or ()),
        check=False if no_pair_check else None,
        seed=seed,
        report=not no_report,
    )
    set_up(device=device, threads=threads, seed=seed)
    with output_folder(output, "loh call", inputs=job.files()) as folder, progress(quiet) as step:
        summary = job.run(folder, device, step)
    if not quiet:
        skipped = [f"{count:,} rows were not used: {reason}." for reason, count in summary.skipped.items()]
        purity_line = [f"Purity {summary.purity:.2f}."] if summary.purity is not None else []
        typer.echo("\n".join([summary.answer(), *purity_line, *summary.notes, *skipped, f"Results are in {output}"]))


@app.command()
def cohort(
    sheet: Annotated[
        Path,
        typer.Argument(exists=True, help="Table of sample, input and optionally tumor, normal, sex, purity, ploidy."),
    ],
    output: OutputFolder,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", "-j", "--threads", min=1, help="Local processes, of one thread each.  [default: all cores]"
        ),
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")] = None,
    tumor_only: TumorOnly = False,
    snp_map: SnpMap = None,
    model: Model = None,
    genes: Genes = None,
    no_pair_check: NoPairCheck = False,
    factors: Factors = None,
    device: Device = "cpu",
    seed: Seed = 0,
    quiet: Quiet = False,
    no_report: NoReport = False,
) -> None:
    """Call LOH in every sample of a sheet. Run it again to resume; a pair that fails does not stop the rest."""
    import torch

    from genofactor.cli.loh_cohort import run_cohort

    shared = Job(
        sheet,
        tumor_only=tumor_only,
        snp_map=snp_map and snp_map.absolute(),
        genes=genes and genes.absolute(),
        model=model and model.value,
        factors=tuple(factors or ()),
        check=False if no_pair_check else None,
        seed=seed,
        report=not no_report,
    )
    if not scheduler:
        set_up(device=device)
    processes = jobs or (torch.get_num_threads() if device == "cpu" else 1)
    with progress(quiet) as step:
        table = run_cohort(sheet, output, shared, processes=processes, scheduler=scheduler, device=device, step=step)
    failed = table[table["status"] == "failed"]
    for row in failed.itertuples():
        typer.echo(f"Failed: {row.sample}: {row.reason}", err=True)
    if len(failed) == len(table):
        raise InputError(f"no sample could be called: {output / 'cohort.tsv'} has the reasons")
    if not quiet:
        typer.echo(f"{len(table) - len(failed):,} of {len(table):,} samples were called. Results are in {output}")


def simulate(
    output: OutputFolder,
    sites: Annotated[int, typer.Option(max=50_000_000, help="SNPs on the 22 autosomes.")] = 500_000,
    noise: Annotated[Noise, typer.Option(help="Of the tumour's calls, 98%, 94% or 89% are made.")] = Noise.low,
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """A tumour and its normal as genotype calls, with known LOH."""
    from genofactor.io.output import output_folder
    from genofactor.simulate.loh import NOISE, simulate_loh

    with output_folder(output, "simulate loh") as folder:
        _write_simulation(simulate_loh(sites, noise=NOISE[noise], seed=seed), folder)
    if not quiet:
        typer.echo(f"Wrote pair.tsv, pair.vcf, truth.tsv and truth.bed in {output}")


def demo(folder: Path, *, seed: int, device: str) -> str:
    """Write simulated inputs, results and ``report.html`` into ``folder``; return a sentence that scores them."""
    from genofactor.simulate.loh import simulate_loh

    simulated = simulate_loh(DEMO_SITES, noise="medium", seed=seed)
    _write_simulation(simulated, folder)
    job = Job(folder / "pair.tsv", seed=seed)
    pair = job.read()
    calls = job.call(pair, device)
    job.write(pair, calls, None, folder)
    called, truth = calls.sites["loh"].to_numpy()[calls.informative], simulated.loh[calls.informative]
    return (
        f"Of {len(truth):,} informative SNPs in a noisy pair, {called[truth].mean():.2%} of those with LOH were found, "
        f"and {called[~truth].mean():.2%} of the others were called wrongly."
    )


def _write_simulation(simulated: "SimulatedPair", folder: Path) -> None:
    from genofactor.io.loh import write_bed, write_genotype_vcf
    from genofactor.io.table import write_table

    write_table(simulated.table, folder / "pair.tsv")
    write_genotype_vcf(simulated.table, folder / "pair.vcf")
    write_table(simulated.table[["chrom", "pos"]].assign(loh=simulated.loh), folder / "truth.tsv")
    write_bed(simulated.regions, simulated.regions["kind"], folder / "truth.bed")
