import json
from pathlib import Path

import numpy as np
import pytest

from genofactor import __version__
from genofactor.errors import InputError
from genofactor.io.output import MANIFEST, output_file, output_folder, write_json


def contents(folder):
    files = (file for file in folder.rglob("*") if file.name != MANIFEST and not file.is_dir())
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def run(target, files, command="call", inputs=(), failure=None):
    with output_folder(target, command, inputs=inputs) as folder:
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        if failure:
            raise failure


def test_a_failed_run_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "deep" / "out", {"a": "1"}, failure=KeyboardInterrupt)
    assert not list(tmp_path.iterdir())


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path):
    run(tmp_path / "out", {"a": "1", "sub/b": "1"})
    run(tmp_path / "out", {"c": "other"}, command="simulate")
    (tmp_path / "out" / "notes").write_text("mine")
    run(tmp_path / "out", {"a": "2"})
    assert contents(tmp_path) == {"out/a": "2", "out/c": "other", "out/notes": "mine"}


@pytest.mark.parametrize("failing_move", range(6))
def test_an_earlier_result_survives_a_failure_at_any_move(tmp_path, monkeypatch, failing_move):
    run(tmp_path, {"a": "1", "b": "1"})
    rename, moves = Path.rename, iter(range(100))

    def full_disk(source, destination):
        if next(moves) == failing_move:
            raise OSError("No space left on device")
        rename(source, destination)

    monkeypatch.setattr(Path, "rename", full_disk)
    with pytest.raises(OSError, match="No space"):
        run(tmp_path, {"a": "2", "b": "2"})
    assert contents(tmp_path) == {"a": "1", "b": "1"}


def test_an_unrelated_file_in_the_way_is_refused(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(InputError, match="not from an earlier `call`"):
        run(tmp_path, {"a": "1", "b": "1"})
    with pytest.raises(InputError, match="is a file, not a folder"):
        run(tmp_path / "a", {"b": "1"})
    assert contents(tmp_path) == {"a": "mine"}


def test_an_input_is_neither_overwritten_nor_cleared_away(tmp_path):
    run(tmp_path, {"a": "1"})
    with pytest.raises(InputError, match="overwrite the input"):
        run(tmp_path, {"a": "2"}, inputs=[tmp_path / "a"])
    with pytest.raises(InputError, match="overwrite the input"), output_file(tmp_path / "a", inputs=[tmp_path / "a"]):
        pass
    run(tmp_path, {"b": "2"}, inputs=[tmp_path / "a"])
    assert contents(tmp_path) == {"a": "1", "b": "2"}


def test_a_file_is_replaced_only_by_a_whole_one(tmp_path):
    with output_file(tmp_path / "a") as path:
        path.write_text("1")
    with pytest.raises(OSError, match="full"), output_file(tmp_path / "a") as path:
        path.write_text("half")
        raise OSError("full")
    assert contents(tmp_path) == {"a": "1"}


def test_json_is_strict_and_carries_its_versions(tmp_path):
    write_json(tmp_path / "s.json", {"x": np.array([1, np.nan]), "n": np.int64(2)}, parameters={"file": Path("a")})
    assert json.loads((tmp_path / "s.json").read_text()) == {
        "format_version": 1,
        "genofactor_version": __version__,
        "x": [1, None],
        "n": 2,
        "parameters": {"file": "a"},
    }
