"""Sharing the rows of arrays among torch's threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch


def share_rows(kernel: Callable[..., None], *arrays: np.ndarray, most_threads: int) -> None:
    """Call a kernel that releases the GIL on each thread's share of the first axis of the arrays."""
    threads = min(torch.get_num_threads(), most_threads, len(arrays[0]))
    if threads < 2:
        kernel(*arrays)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(kernel, *(np.array_split(array, threads) for array in arrays)))
