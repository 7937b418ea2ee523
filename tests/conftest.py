import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this once, when anything first imports it

if find_spec("hypothesis"):  # a GPU host may lack it, and `make test-gpu` does not need it
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
    settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real public data; a test that needs it skips where it is absent."""
    folder = Path(os.environ.get("GENOFACTOR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}: set GENOFACTOR_DATA")
    return folder
