"""What every experiment shares: where the data is, how a call is timed, and how a table is printed."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("GENOFACTOR_DATA", Path(__file__).parents[2] / "shared" / "data"))
RESULTS = Path(__file__).parents[1] / "results"  # ignored by git


def best_times(
    calls: Mapping[str, Callable[[], object]], *, repeats: int = 5, warm_up: bool = True
) -> dict[str, float]:
    """The shortest wall time of each call in seconds. Calls take turns, so that drift falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + warm_up):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: min(taken[warm_up:]) for name, taken in times.items()}


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_megabytes: float


def command_usage(command: Sequence[str | Path]) -> Usage:
    """Wall time and peak memory of a command, by GNU time: a forked child would count this process's memory too."""
    with tempfile.NamedTemporaryFile("r") as log:
        subprocess.run(["time", "-f", "%e %M", "-o", log.name, *command], check=True, stdout=subprocess.DEVNULL)
        seconds, kilobytes = map(float, log.read().split())
    return Usage(seconds, kilobytes / 1024)


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, a row at a time, ready for the docs."""
    print("| " + " | ".join(map(str, header)) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
