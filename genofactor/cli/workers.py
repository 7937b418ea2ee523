"""Run tasks in local processes or on a Dask cluster, so that a worker's death costs no other task."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from genofactor.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

ATTEMPTS = 3  # workers that one task may take down before it counts as the cause
CONNECT_SECONDS = 10
_KILLED = f"its worker died {ATTEMPTS} times, perhaps for lack of memory"


def in_processes(
    function: Callable[[Task], Result], tasks: Sequence[Task], processes: int
) -> Generator[tuple[Task, Result | BaseException], None, None]:
    """Yield each task with its result or its error, as they finish.

    Each worker is a pool of its own, because a death breaks a whole pool and hides which task caused it.
    """
    waiting = deque((task, 1) for task in tasks)
    idle = [_worker() for _ in range(min(processes, len(tasks)))]
    running: dict[Future[Result], tuple[Task, int, ProcessPoolExecutor]] = {}
    others = multiprocessing.active_children()
    try:
        while waiting or running:
            while waiting and idle:
                try:
                    future = idle[-1].submit(function, waiting[0][0])
                except BrokenProcessPool:
                    idle[-1] = _worker()
                else:
                    running[future] = (*waiting.popleft(), idle.pop())
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, attempt, worker = running.pop(future)
                idle.append(worker)
                if not isinstance(future.exception(), BrokenProcessPool):
                    yield task, future.exception() or future.result()
                elif attempt < ATTEMPTS:
                    waiting.append((task, attempt + 1))
                else:
                    yield task, InputError(_KILLED)
    finally:
        for process in set(multiprocessing.active_children()).difference(others):
            process.terminate()


def on_cluster(
    function: Callable[[Task], Result], tasks: Sequence[Task], address: str
) -> Generator[tuple[Task, Result | BaseException], None, None]:
    """As ``in_processes``; the scheduler itself gives a dead worker's tasks to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'genofactor[dask]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: {error}") from None
    with client:
        futures = {client.submit(function, task, pure=False): task for task in tasks}
        for future in as_completed(futures, loop=client.loop):
            if future.cancelled():
                raise InputError(f"the scheduler at {address} has gone: run the command again to resume")
            failure = InputError(_KILLED) if isinstance(future.exception(), KilledWorker) else future.exception()
            yield futures.pop(future), failure or future.result()
            future.release()


def _worker() -> ProcessPoolExecutor:
    # A forked child would inherit locks held by torch's threads.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_follow_parent)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
