"""``loh cohort``: many pairs, each finished once.

Workers hand back their files as bytes, and only this process writes them into the output. A killed worker therefore
leaves nothing there, and a cluster need not share that folder.
"""

import hashlib
import json
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from genofactor import __version__
from genofactor.cli.loh_job import Job
from genofactor.cli.options import Step, describe, set_up
from genofactor.cli.workers import in_processes, on_cluster
from genofactor.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from genofactor.models.loh.calls import LOHCalls
    from genofactor.pair import Pair

BATCH = 16  # pairs that go to an accelerator together
FILES = ("cohort.tsv", "recurrence.tsv", "recurrence.png", "report.html", "summary.json")

_COLUMNS = ["sample", "status", "purity", "ploidy", "loh_fraction", "loh_segments", "hrd_loh", "model", "reason"]

Outcome = dict[str, bytes] | str  # a pair's files by name, or the reason for its failure


def run_cohort(
    sheet: Path, output: Path, shared: Job, *, processes: int, scheduler: str | None, device: str, step: Step
) -> "pd.DataFrame":
    """Call every sample that has no up-to-date result, and write the cohort's files. ``shared`` holds common flags."""
    from genofactor.io.genes import read_genes
    from genofactor.io.output import clear_scratch, output_folder
    from genofactor.io.sheet import read_sheet

    samples = read_sheet(sheet, reserved=FILES)
    shared.model_options()  # what would fail every pair fails now
    if shared.genes:
        read_genes(shared.genes)
    folders = {sample.name: output / sample.folder for sample in samples}
    clear_scratch([output, *folders.values()])

    step(f"Checking {len(samples):,} samples")
    pending, failures, inputs = [], {}, [sheet]
    for sample in samples:
        job = replace(shared, **vars(replace(sample, normal=None) if shared.tumor_only else sample))
        try:
            job = replace(job, key=_key(job))
        except OSError as error:
            failures[sample.name] = describe(error)
            continue
        inputs += job.files()
        if _summary(folders[sample.name]).get("cohort_key") != job.key:
            pending.append(job)

    size, description = 1 if device == "cpu" else BATCH, f"Calling {len(pending):,} samples"
    batches = [pending[first : first + size] for first in range(0, len(pending), size)]
    work = partial(run_batch, device=device)
    step(description, 0, len(batches))
    with closing(on_cluster(work, batches, scheduler) if scheduler else in_processes(work, batches, processes)) as done:
        for count, (batch, outcomes) in enumerate(done, start=1):
            for number, job in enumerate(batch):
                outcome = describe(outcomes) if isinstance(outcomes, BaseException) else outcomes[number]
                if reason := _store(outcome, folders[str(job.name)], job):
                    failures[str(job.name)] = reason
            step(description, count, len(batches))

    step("Writing the cohort's results")
    with output_folder(output, "loh cohort", inputs=inputs) as folder:
        return _write_cohort(folder, folders, failures, shared)


def run_batch(jobs: Sequence[Job], *, device: str) -> list[Outcome]:
    """A worker's task. Pairs with equal settings are called as one batch; if that fails, each goes alone."""
    from genofactor.models.loh.default import call_loh

    set_up(device=device, threads=1, seed=jobs[0].seed)  # one thread, so that sums round alike wherever a pair runs
    together: dict[Job, tuple[Pair, LOHCalls]] = {}
    alike: dict[tuple[object, ...], list[Job]] = {}
    for job in jobs:
        alike.setdefault((job.purity, job.ploidy, job.sex), []).append(job)
    for group in (group for group in alike.values() if len(group) > 1):
        with suppress(Exception):  # one by one, the pair at fault gets the reason
            pairs = [job.read() for job in group]
            calls = call_loh(pairs, device=device, seed=group[0].seed, **group[0].model_options())
            together |= zip(group, zip(pairs, calls, strict=True), strict=True)
    return [_outcome(job, together.get(job), device) for job in jobs]


def _outcome(job: Job, called: "tuple[Pair, LOHCalls] | None", device: str) -> Outcome:
    from genofactor.io.genes import read_genes

    try:
        pair, calls = called or (pair := job.read(), job.call(pair, device))
        with tempfile.TemporaryDirectory() as scratch:
            job.write(pair, calls, read_genes(job.genes) if job.genes else None, Path(scratch))
            return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}
    except Exception as error:  # whatever it is, the other pairs go on
        return describe(error)


def _store(outcome: Outcome, target: Path, job: Job) -> str | None:
    """Put a pair's files in place, or return why it has none."""
    from genofactor.io.output import output_folder

    if isinstance(outcome, str):
        return outcome
    try:
        with output_folder(target, "loh call", inputs=job.files()) as folder:
            for name, content in outcome.items():
                (folder / name).write_bytes(content)
    except InputError as error:  # a file of the user's is in the way
        return describe(error)
    return None


def _key(job: Job) -> str:
    """A digest of what decides a pair's results: its settings, the content of its files, and the code."""
    modules = [sys.modules[factor.partition("=")[2].partition(":")[0].removesuffix(".py")] for factor in job.factors]
    settings = {name: value.name if isinstance(value, Path) else value for name, value in vars(job).items()}
    digest = hashlib.sha256(repr((__version__, settings)).encode())
    for file in [*job.files(), *(Path(module.__file__) for module in modules if module.__file__)]:
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def _summary(folder: Path) -> dict[str, Any]:
    """A pair's ``summary.json``, or nothing unless its result is whole."""
    from genofactor.io.output import is_whole

    return json.loads((folder / "summary.json").read_text()) if is_whole(folder, "loh call") else {}


def _write_cohort(folder: Path, folders: dict[str, Path], failures: dict[str, str], shared: Job) -> "pd.DataFrame":
    import pandas as pd

    from genofactor.io.loh import DECIMALS, read_segments
    from genofactor.io.output import write_json
    from genofactor.io.table import write_table
    from genofactor.models.loh.recurrence import recurrence

    called = {name: own for name, own in folders.items() if name not in failures}
    rows = [
        {"sample": name}
        | (_summary(own) | {"status": "ok"} if name in called else {"status": "failed", "reason": failures[name]})
        for name, own in folders.items()
    ]
    types = dict.fromkeys(["purity", "ploidy", "loh_fraction"], "float64") | dict.fromkeys(
        ["loh_segments", "hrd_loh"], "Int64"
    )
    cohort = pd.DataFrame(rows, columns=_COLUMNS).astype(types)
    write_table(cohort, folder / "cohort.tsv", decimals=DECIMALS)
    parameters = {"model": shared.model, "tumor_only": shared.tumor_only, "factors": shared.factors}
    write_json(folder / "summary.json", {"called": len(called), "failed": len(failures)}, parameters=parameters)
    found = recurrence([read_segments(own) for own in called.values()]) if called else None
    if found:
        write_table(found.bins, folder / "recurrence.tsv", decimals=DECIMALS)
    if shared.report:
        from genofactor.report.cohort import write_report

        write_report(folder, cohort, found, {name: f"{own.name}/report.html" for name, own in called.items()})
    return cohort
