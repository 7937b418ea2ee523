import subprocess
import sys

import pytest

from genofactor.cli.options import load_factors, progress, set_up
from genofactor.errors import InputError


def test_help_loads_nothing_heavy():
    script = "import sys, genofactor.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numpy", "pandas", "matplotlib", "sklearn", "duckdb"} & set(loaded)


@pytest.mark.parametrize("factor", ["transition", "noise=math:exp", "transition=no_such:x", "transition=math:no"])
def test_a_bad_factor_is_an_input_error(factor, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(InputError, match="--factor"):
        load_factors([factor], ["transition"])


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_a_device_that_does_not_work_is_an_input_error(device):
    with pytest.raises(InputError, match="try --device cpu"):
        set_up(device=device)


@pytest.mark.parametrize(("quiet", "logged"), [(False, "Fitting\n"), (True, "")])
def test_a_log_gets_each_step_once(capsys, quiet, logged):
    with progress(quiet) as step:
        step("Fitting", 0, 2)
        step("Fitting", 1, 2)
    assert capsys.readouterr() == ("", logged)
