"""Bookkeeping over every leaf or step of a plan, which would be too slow in Python for a large graph."""

from typing import TYPE_CHECKING

import numpy as np

from genofactor.inference.elimination.sweep_kernels import MOST_AXES, kernel, step_axes

if TYPE_CHECKING:
    from genofactor.inference.elimination.program import Code


@kernel
def table_positions(first_entry: np.ndarray, first: np.ndarray, states: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """Positions of all entries of all leaves, whose axes are ``first[leaf]:first[leaf + 1]``, the first fastest."""
    positions = np.zeros(first_entry[-1], np.int64)
    for leaf in range(len(first) - 1):
        size = 1
        for axis in range(first[leaf], first[leaf + 1]):
            for entry in range(first_entry[leaf] + size, first_entry[leaf] + size * states[axis]):
                positions[entry] = positions[entry - size] + strides[axis]
            size *= states[axis]
    return positions


@kernel
def step_rounds(steps: np.ndarray, slots: int) -> np.ndarray:
    """The earliest round in which each step can run."""
    ready, rounds = np.zeros(slots, np.int64), np.zeros(len(steps), np.int64)
    for step in range(len(steps)):
        rounds[step] = ready[steps[step, 0]] = 1 + max(ready[steps[step, 1]], ready[steps[step, 2]])
    return rounds


@kernel
def step_patterns(code: "Code", width: int) -> tuple[np.ndarray, np.ndarray]:
    """``(steps, width)`` twice: each axis as 8 × its states + a bit for each table that has it, and its variable."""
    patterns, variables = np.zeros((len(code.steps), width), np.int32), np.zeros((len(code.steps), width), np.int32)
    axes = np.zeros((MOST_AXES, 6), np.int64)
    for step in range(len(code.steps)):
        for axis in range(step_axes(code, step, axes)):
            tables = (axes[axis, 0] > 0) + 2 * (axes[axis, 1] > 0) + 4 * (axes[axis, 2] > 0)
            patterns[step, axis], variables[step, axis] = 8 * axes[axis, 3] + tables, axes[axis, 4]
    return patterns, variables
