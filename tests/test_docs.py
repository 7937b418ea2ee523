"""Every ``python`` block in the manual runs, and every link in it leads somewhere."""

import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from genofactor.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    namespace = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_documented_factor_swap_gives_the_same_calls_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    page, namespace = ROOT / "docs/writing-a-factor.md", {}
    for example in examples(page)[:2]:
        exec(example, namespace)
    namespace["simulated"].table.to_csv("pair.tsv", sep="\t", index=False)
    command = re.search(r"```sh\ngenofactor (.*?)```", page.read_text(), flags=re.DOTALL)[1].replace("\\", "")
    assert CliRunner().invoke(app, [*command.split(), "--no-report"]).exit_code == 0
    assert pd.read_csv("swapped/sites.tsv.gz", sep="\t")["loh"].tolist() == namespace["swapped"].sites["loh"].tolist()
