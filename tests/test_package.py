import re
import subprocess
import sys
from pathlib import Path

import genofactor as gf


def test_every_public_name_loads_and_is_in_the_manual():
    listed = re.findall(r"`gf\.(\w+)`", (Path(__file__).parents[1] / "docs/api.md").read_text())
    assert sorted(listed) == dir(gf)
    assert all(getattr(gf, name).__doc__ for name in listed)


def test_graphs_inference_and_models_import_with_the_numerical_libraries_alone():
    absent = ["duckdb", "cyvcf2", "typer", "rich", "matplotlib", "jinja2", "pgmpy", "highspy", "triton"]
    script = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
import genofactor as gf
gf.infer, gf.chain, gf.CRF, gf.call_loh, gf.FusedSVMCV, gf.OverlapModel, gf.check_factor
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
