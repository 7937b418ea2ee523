"""One step of the chain recursion in Triton, for each kind of transition.

Vectors are ``(states, lanes)`` tiles of float64 logs and tables are ``(source, target, lanes)``, where a lane is one
piece of one chain. States are padded to a power of two with ``-inf``.
"""

import triton
import triton.language as tl

from genofactor.inference.chain import layout

TIE = tl.constexpr(layout.TIE)
INF = tl.constexpr(float("inf"))
SMALLEST_SUM = tl.constexpr(1e-250)  # above this, terms that underflowed are under 1e-50 of their sum


@triton.jit
def load(address: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(address, mask, other=0.0).to(tl.float64)


@triton.jit
def load_table(address: tl.tensor, real: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.where(real, load(address, real & mask), -INF)


@triton.jit
def finite(peak: tl.tensor) -> tl.tensor:
    return tl.where(peak > -INF, peak, 0.0)


@triton.jit
def reduce(vector: tl.tensor, MAX: tl.constexpr) -> tl.tensor:
    """The semiring's sum over states."""
    total = tl.max(vector, 0)
    if not MAX:
        total += tl.log(tl.sum(tl.exp(vector - finite(total)), 0))
    return total


@triton.jit
def plus(left: tl.tensor, right: tl.tensor, MAX: tl.constexpr) -> tl.tensor:
    total = tl.maximum(left, right)
    if not MAX:
        total += tl.log(1 + tl.exp(tl.minimum(left, right) - finite(total)))
    return total


@triton.jit
def softmax(vector: tl.tensor) -> tl.tensor:
    weights = tl.exp(vector - finite(tl.max(vector, 0)))
    return weights / tl.maximum(tl.sum(weights, 0), 1.0)


@triton.jit
def best_state(scores: tl.tensor, best: tl.tensor, state: tl.tensor, STATES: tl.constexpr) -> tl.tensor:
    """The lowest state that ties with the best. It is a real state even if the scores are NaN."""
    return tl.min(tl.where(scores >= best - TIE, state, STATES - 1), 0)


@triton.jit
def table_sum(belief: tl.tensor, table: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The message, with the terms and sums that it came from: their ratio is a source's chance given the target."""
    scores = belief[:, None, :] + table
    peak = finite(tl.max(scores, 0))
    terms = tl.exp(scores - peak)
    sums = tl.sum(terms, 0)
    return peak + tl.log(sums), terms, sums


@triton.jit
def shared_table_sum(
    belief: tl.tensor, chances: tl.tensor, peak: tl.tensor, address: tl.tensor, real: tl.tensor, linked: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """``table_sum`` at S exponentials and not S², given ``chances = exp(table - peak)`` and beliefs that peak at 0.

    A step that would lose digits is redone on logs. The table is read again for that, which spares registers.
    """
    terms = tl.exp(belief)[:, None, :] * chances
    sums = tl.sum(terms, 0)
    message = peak + tl.log(sums)
    if tl.max((linked & (peak > -INF) & (sums < SMALLEST_SUM)).to(tl.int32)) > 0:
        message, terms, sums = table_sum(belief, load_table(address, real, linked))
    return message, terms, sums


@triton.jit
def jump_weights(redraw: tl.tensor, prior: tl.tensor, MAX: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Log chances of keeping each state, and of being redrawn as it."""
    stay = 1 - redraw
    if MAX:  # a redraw can land on the same state: a sum finds that path among the moves, but a max must be told
        stay = stay + redraw * prior
    return tl.log(stay), tl.log(redraw * prior)


@triton.jit
def jump_step(
    belief: tl.tensor, stay: tl.tensor, move: tl.tensor, MAX: tl.constexpr, REVERSE: tl.constexpr
) -> tl.tensor:
    moved = reduce(belief + move, MAX) if REVERSE else reduce(belief, MAX) + move
    return plus(belief + stay, moved, MAX)


@triton.jit
def jump_pointers(
    belief: tl.tensor, stay: tl.tensor, move: tl.tensor, message: tl.tensor, state: tl.tensor, STATES: tl.constexpr
) -> tl.tensor:
    peak = tl.max(belief, 0)
    by_moving = tl.where(peak + move >= message - TIE, best_state(belief, peak, state, STATES), STATES - 1)
    return tl.where(belief + stay >= message - TIE, tl.minimum(state, by_moving), by_moving)
