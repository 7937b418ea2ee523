import re
import shutil
import subprocess

import pandas as pd
import pytest
from matplotlib.figure import Figure

from genofactor.report.page import MAX_ROWS, Section, plot_style, write_page

NAME = "<script>document.title='ran'</script> $\\bad$"


@pytest.fixture
def page(tmp_path):
    with plot_style():
        figure = Figure()
        figure.subplots().set_title(NAME)
    table = pd.DataFrame({NAME: NAME, "count": range(1000, 1001 + MAX_ROWS)})
    section = Section(NAME, NAME, figure=figure, table=table, links={NAME: "javascript:x/%2F"})
    write_page(tmp_path / "page.html", title="t", answer=NAME, facts={NAME: NAME}, notes=[NAME], sections=[section])
    return tmp_path / "page.html"


def test_text_stays_text_and_nothing_is_fetched(page):
    html = page.read_text()
    assert "<script" not in html
    assert [link[:22] for link in re.findall(r'(?:src|href)="(.*?)"', html)] == [
        "data:image/png;base64,",
        "./javascript%3Ax/%252F",
    ]
    assert ">1,000<" in html and f"first {MAX_ROWS} of {MAX_ROWS + 1} rows" in html


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_answer_as_text(page):
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={page.parent / 'user'}"]
    shown = subprocess.run(
        ["chromium", *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=90
    )
    assert "<title>t</title>" in shown.stdout
    assert '<p class="answer">&lt;script&gt;' in shown.stdout
