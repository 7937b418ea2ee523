"""The demo, and its reports as a browser shows them."""

import json
import os
import re
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from genofactor.cli.main import app

MODELS = ("loh", "svm", "overlap")
LAPTOP = (1280, 720)
# The report's own policy forbids scripts, so it is measured from a page that frames it.
FRAME = """<iframe src="report.html" width="%d" height="%d"></iframe><script>
onload = () => {
  const page = frames[0].document;
  document.body.textContent = JSON.stringify({
    width: page.documentElement.scrollWidth,
    answerBottom: page.querySelector(".answer").getBoundingClientRect().bottom,
    imageWidths: [...page.images].map(image => image.naturalWidth),
  });
};
</script>"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = CliRunner().invoke(app, ["demo", "-o", str(folder)])
    assert result.exit_code == 0, result.output
    return folder


@pytest.mark.parametrize("model", MODELS)
def test_the_demo_links_a_report_for_each_model(demo, model):
    assert f'href="./{model}/report.html"' in (demo / "index.html").read_text()
    assert (demo / model / "report.html").is_file()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
@pytest.mark.parametrize("model", MODELS)
def test_a_report_stands_alone_fits_a_laptop_and_leads_with_the_answer(demo, model, tmp_path):
    report = shutil.copy(demo / model / "report.html", tmp_path)
    assert not re.search(r"""(src|href)=["']?(https?:)?//""", (tmp_path / report).read_text())
    (tmp_path / "frame.html").write_text(FRAME % LAPTOP)
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    flags += " --disable-sync --disable-quic --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "frame.html").as_uri(),
    ]
    shown = json.loads(
        re.search(r"\{.*\}", subprocess.run(command, capture_output=True, text=True, timeout=60).stdout)[0]
    )
    assert shown["width"] <= LAPTOP[0]
    assert shown["answerBottom"] < LAPTOP[1] / 2
    assert min(shown["imageWidths"]) > 0
