import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from genofactor.cli import loh_cohort
from genofactor.cli.loh_job import Job
from genofactor.cli.main import app
from genofactor.cli.workers import in_processes
from genofactor.errors import InputError
from genofactor.io.sheet import read_sheet
from genofactor.simulate.loh import simulate_loh

# The paper's transition, which first kills its own worker, or the command, if a file of that name asks it to.
FACTOR = """
import os, signal
from pathlib import Path
import genofactor as gf

def transition(gaps, prior):
    for name, process in [("kill-worker", os.getpid()), ("kill-command", os.getppid())]:
        if len(gaps) > 5000:
            try:
                Path(__file__).with_name(name).unlink()
            except FileNotFoundError:
                continue
            os.kill(process, signal.SIGKILL)
    return gf.haldane(gaps, prior)
"""
COMMAND = ["loh", "cohort", "sheet.csv", "--factor", "transition=mortal:transition"]


def cohort(*flags):
    return CliRunner().invoke(app, [*COMMAND, *flags])


def contents(folder):
    return {file.relative_to(folder): file.is_file() and file.read_bytes() for file in Path(folder).rglob("*")}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The files of a clean run, in a current folder that holds its inputs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cohort"))
        patch.setattr(sys, "path", sys.path.copy())
        for name, sites in [("a", 4000), ("b", 6000)]:
            simulate_loh(sites, seed=sites).table.to_csv(f"{name}.csv", index=False)
        Path("bad.csv").write_text("chrom,pos,normal,tumor\n1,5,AA,AA\n")
        Path("sheet.csv").write_text("Sample,Input,Sex\n007,a.csv,F\nbad,bad.csv\n../<b>,b.csv\ngone,none.csv\n")
        Path("mortal.py").write_text(FACTOR)
        result = cohort("-o", "clean", "--jobs", "1")
        assert result.exit_code == 0 and "Failed: bad:" in result.stderr, result.output
        yield contents("clean")


def test_bad_pairs_get_their_reason_and_the_rest_are_called(clean):
    table = pd.read_csv("clean/cohort.tsv", sep="\t", dtype={"sample": str}, index_col="sample")
    assert table["status"].to_dict() == {"007": "ok", "bad": "failed", "../<b>": "ok", "gone": "failed"}
    assert "no informative sites" in table["reason"]["bad"] and "No such file" in table["reason"]["gone"]
    assert table["loh_fraction"]["007"] == pytest.approx(simulate_loh(4000, seed=4000).loh.mean(), abs=0.05)
    assert {Path("%2E.%2F%3Cb%3E/report.html"), Path("007/segments.tsv"), Path("recurrence.png")} <= set(clean)
    assert b"<b>" not in clean[Path("report.html")]


def test_a_killed_command_resumes_and_a_killed_worker_is_replaced(clean):
    Path("kill-command").touch()
    killed = subprocess.run([sys.executable, "-m", "genofactor", *COMMAND, "-o", "resumed", "-j", "1", "-q"])
    Path("kill-command").unlink(missing_ok=True)
    assert killed.returncode == -9 and not Path("resumed/cohort.tsv").exists()
    finished = Path("resumed/007/summary.json").stat().st_mtime_ns

    Path("kill-worker").touch()
    assert cohort("-o", "resumed", "-j", "2").exit_code == 0
    assert not Path("kill-worker").exists()
    assert Path("resumed/007/summary.json").stat().st_mtime_ns == finished
    assert contents("resumed") == clean


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_files(clean, tmp_path):
    distributed = pytest.importorskip("distributed")
    common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", str(tmp_path / "scheduler.json")]
    with ExitStack() as running:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *common]
            environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
            process = running.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
            running.callback(process.kill)

        start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0")
        deadline = time.monotonic() + 60
        while not (tmp_path / "scheduler.json").exists():
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.1)
        with distributed.Client(scheduler_file=tmp_path / "scheduler.json") as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        Path("kill-worker").touch()
        result = cohort("-o", "dask", "--scheduler", address)
    assert result.exit_code == 0 and not Path("kill-worker").exists(), result.output
    assert contents("dask") == clean


def test_only_changed_or_incomplete_samples_run_again(clean, monkeypatch):
    ran = []

    def here(work, batches, processes):
        ran.append([job.name for batch in batches for job in batch])
        yield from ((batch, work(batch)) for batch in batches)

    monkeypatch.setattr(loh_cohort, "in_processes", here)
    monkeypatch.setattr(loh_cohort, "set_up", lambda **_: None)
    Path("own.csv").write_text("sample,input\nfirst,c.csv\nsecond,a.csv\n")
    Path("c.csv").write_text(Path("a.csv").read_text())
    for change in [
        lambda: None,
        lambda: None,
        lambda: Path("c.csv").write_text(Path("b.csv").read_text()),
        lambda: Path("own/second/loh.bed").unlink(),
    ]:
        change()
        assert CliRunner().invoke(app, ["loh", "cohort", "own.csv", "-o", "own", "--no-report"]).exit_code == 0
    assert ran == [["first", "second"], [], ["first"], ["second"]]


def test_a_batch_gives_what_its_pairs_give_alone(clean, monkeypatch):
    monkeypatch.setattr(loh_cohort, "set_up", lambda **_: None)
    jobs = [Job(Path(f"{name}.csv"), report=False) for name in ("a", "b", "bad")]
    alone = [loh_cohort.run_batch([job], device="cpu")[0] for job in jobs]
    assert loh_cohort.run_batch(jobs, device="cpu") == alone and "no informative" in alone[2]
    monkeypatch.delattr(Job, "call")  # so that they cannot fall back to going alone
    assert loh_cohort.run_batch(jobs[:2], device="cpu") == alone[:2]


def test_a_task_that_always_kills_its_worker_fails_alone():
    outcomes = dict(in_processes(eval, ["__import__('os')._exit(1)", "1 + 1"], 1))
    assert outcomes.pop("1 + 1") == 2 and "died 3 times" in str(*outcomes.values())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,x\nA,y", "line 3.*taken"),
        ("cohort.tsv,x", "taken"),
        ("a,", "needs a sample and an input"),
        ("a,x,?!", "sex"),
    ],
)
def test_a_bad_sheet_is_refused(tmp_path, rows, message):
    (tmp_path / "sheet.csv").write_text(f"sample,input,sex\n{rows}\n")
    with pytest.raises(InputError, match=message):
        read_sheet(tmp_path / "sheet.csv", reserved=loh_cohort.FILES)


def test_a_sheets_paths_start_at_its_own_folder(tmp_path):
    (tmp_path / "n.vcf").touch()
    (tmp_path / "sheet.csv").write_text("sample,input,normal,tumour,purity\nNA,t.vcf,n.vcf,NA,0.4\nb,t.vcf,N.1,T,\n")
    first, second = read_sheet(tmp_path / "sheet.csv")
    assert (first.name, first.input, first.normal) == ("NA", tmp_path / "t.vcf", tmp_path / "n.vcf")
    assert (first.tumor, first.purity, second.normal, second.purity) == (None, 0.4, "N.1", None)
