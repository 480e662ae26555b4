"""Gains and assignment as one Pallas program: no matrix in memory, no loop that waits for the host.

It bids and searches as `auction` does, with the same rules for ties. Each column has a lane, and a
row's gains are computed across the lanes whenever they are needed. Mosaic GPU has no indexing into
a vector, so entries are read by a sum and written by a selection.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun, subjaxprs
from jaxtyping import Int

from cuetrack_jax.core.assignment.auction import Match
from cuetrack_jax.core.assignment.row_auction import find_top_two
from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.core.precision import in_kernel
from cuetrack_jax.core.rowwise import invert

_WARP_GROUP = 128  # threads
_OPERATIONS = {
    *("add", "sub", "mul", "div", "neg", "abs", "min", "max", "integer_pow", "square", "exp"),
    *("log", "eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "select_n"),
    *("bitcast_convert_type", "convert_element_type", "broadcast_in_dim", "jit"),
}

GainsOfRow = Callable[[Array], Int[Array, " W"]]

# While true, Pallas interprets the kernel, on any device. That lets a CPU test it.
interpreted = jax.make_user_context(False)


def why_not_on_this_device() -> str | None:
    """None if the kernel is known to compile here. On another card, trying can kill the process."""
    if interpreted.value:
        return None
    majors = ("8", "9") if jax.__version_info__ >= (0, 11, 2) else ("9",)  # Ampere or Ada; Hopper
    target = jax.sharding.get_abstract_mesh().abstract_device
    for device in [target] if target else jax.local_devices():
        by_name = "9" if re.search(r"\bG?H[128]00\b", device.device_kind) else ""  # if abstract
        if str(getattr(device, "compute_capability", by_name)).split(".")[0] not in majors:
            return (
                f"with jax {jax.__version__} the kernel needs an NVIDIA GPU of compute capability "
                f"{'.x or '.join(majors)}.x, and the device is {device.device_kind}"
            )
    return None


def can_compute(gain: Callable[[Any, Any], Array], rows: Any, columns: Any) -> bool:
    """Whether `gain` reads only vectors and scalar constants, by operations that Mosaic has."""

    def is_supported(jaxpr: Jaxpr) -> bool:
        names = {equation.primitive.name for equation in jaxpr.eqns}
        return names <= _OPERATIONS and all(map(is_supported, subjaxprs(jaxpr)))

    if any(leaf.ndim != 1 or leaf.itemsize != 4 for leaf in jax.tree.leaves((rows, columns))):
        return False
    traced = _trace(gain, rows, columns, _WARP_GROUP)
    return not any(map(jnp.ndim, traced.consts)) and is_supported(traced.jaxpr)


def maximise_in_kernel(
    gain: Callable[[Any, Any], Array], rows: Any, columns: Any, used_rows: Array
) -> Match:
    """Finds the matching with the largest total gain. It is interpreted on all but CUDA devices.

    Args:
        gain: Maps rows' and columns' values, element by element, to integers below 2**23. 0
            forbids a pair. It must pass `can_compute`.
        rows: A pytree of [N] float32 or int32 arrays.
        columns: Likewise, of [M].
        used_rows: [N]; rows after the last used one cost no time.
    """
    count, size = len(used_rows), len(jax.tree.leaves(columns)[0])
    width = -(-max(count, size) // _WARP_GROUP) * _WARP_GROUP
    traced = _trace(gain, rows, columns, width)
    # A kernel sees only its arguments, so the scalars that `gain` closes over travel with the rows.
    of_rows, of_columns = jax.tree.leaves(rows), jax.tree.leaves(columns)
    scalars = [*of_rows, *(jnp.broadcast_to(value, count) for value in traced.consts)]

    def program(layout: Any, row_bits: Any, column_bits: Any, last: Any, out: Any) -> None:
        lanes = layout.lanes(width)
        column = [layout.load(column_bits.at[at]).view(v.dtype) for at, v in enumerate(of_columns)]
        consts = [row_bits[at, 0].view(v.dtype) for at, v in enumerate(scalars)][len(of_rows) :]

        def gains_of(row: Array) -> Array:
            own = [(lanes * 0 + row_bits[at, row]).view(v.dtype) for at, v in enumerate(of_rows)]
            (gains,) = jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, consts))(*own, *column)
            return jnp.where(lanes < size, gains, 0)

        owners, rounds = _solve(gains_of, lanes, last[0])
        out[0, :], out[1, :] = owners, lanes * 0 + rounds

    last = jnp.where(used_rows, jnp.arange(count, dtype=jnp.int32) + 1, 0).max(keepdims=True)
    result = jax.ShapeDtypeStruct((2, width), jnp.int32)
    owners, rounds = lax.platform_dependent(
        *(_as_bits(scalars, count), _as_bits(of_columns, width), last),
        cuda=_Mosaic().call(program, result),
        default=_Interpreted().call(program, result),
    )
    return Match(invert(owners[:size], count), owners[:size], rounds[0])


def _trace(gain: Callable, rows: Any, columns: Any, width: int) -> ClosedJaxpr:
    vectors = jax.tree.map(lambda v: jax.ShapeDtypeStruct((width,), v.dtype), (rows, columns))
    with in_kernel(True):
        return jax.make_jaxpr(gain)(*vectors)


def _as_bits(arrays: list[Array], width: int) -> Array:
    bits = jnp.stack([lax.stop_gradient(array).view(jnp.int32) for array in arrays])
    return jnp.pad(bits, [(0, 0), (0, width - bits.shape[1])])


class _Interpreted:
    def call(self, program: Callable, result: jax.ShapeDtypeStruct) -> Callable:
        from jax.experimental import pallas  # takes as long to import as all the rest

        return pallas.pallas_call(functools.partial(program, self), result, interpret=True)

    def lanes(self, width: int) -> Array:
        return lax.iota(jnp.int32, width)

    def load(self, vector: Any) -> Array:
        return vector[...]


class _Mosaic:
    def __init__(self) -> None:
        from jax.experimental.pallas import mosaic_gpu

        self._gpu: Any = mosaic_gpu

    def call(self, program: Callable, result: jax.ShapeDtypeStruct) -> Callable:
        options = self._gpu.CompilerParams(lowering_semantics=self._gpu.LoweringSemantics.Warpgroup)
        body = functools.partial(program, self)
        return self._gpu.kernel(body, out_type=result, compiler_params=options)

    def lanes(self, width: int) -> Array:
        return self._gpu.broadcasted_iota(jnp.int32, (width,), 0, layout=self._layout(width))

    def load(self, vector: Any) -> Array:
        return self._gpu.layout_cast(vector[...], self._layout(vector.shape[0]))

    def _layout(self, width: int) -> Any:
        return self._gpu.Layout.WG_STRIDED((width,), vec_size=1)


class _Bids(NamedTuple):
    owners: Array  # each column's row
    prices: Array
    waiting: Array  # by row: 1 if it was outbid


class _Search(NamedTuple):
    """As in `auction`, but a path is a chain of columns, and the root's column is NONE."""

    row: Array
    column: Array
    loss: Array
    drop_column: Array
    drop_loss: Array
    losses: Array
    previous: Array  # the column before each on its best path
    visited: Array


def _solve(gains_of: GainsOfRow, lanes: Array, count: Array) -> tuple[Array, Array]:
    def search_next(loop: tuple[Array, _Bids, Array]) -> tuple[Array, _Bids, Array]:
        root, bids, rounds = loop
        following = _first(lanes, jnp.where(lanes > root, bids.waiting, 0) != 0)
        return following, _augment(gains_of, lanes, bids, root), rounds + 1

    nothing = _Bids(lanes * 0 + NONE, lanes * 0, lanes * 0)
    bids = lax.fori_loop(jnp.int32(0), count, functools.partial(_bid, gains_of, lanes), nothing)
    start = _first(lanes, bids.waiting != 0), bids, jnp.int32(1)
    _, bids, rounds = lax.while_loop(lambda loop: loop[0] < len(lanes), search_next, start)
    return bids.owners, rounds


def _bid(gains_of: GainsOfRow, lanes: Array, row: Array, bids: _Bids) -> _Bids:
    best, choice, second = find_top_two(gains_of(row), lanes, len(lanes))
    choice, bid = jnp.where(best > 0, choice, NONE), best - second
    to_beat = jnp.where(bids.owners == NONE, -1, bids.prices)
    wins = jnp.where(lanes == choice, bid - to_beat, 0) > 0
    loser = _at(lanes, jnp.where(wins, bids.owners, row) + 1, choice) - 1
    return _Bids(
        jnp.where(wins, row, bids.owners),
        jnp.where(wins, bid, bids.prices),
        jnp.where(lanes == loser, 1, bids.waiting),
    )


def _augment(gains_of: GainsOfRow, lanes: Array, bids: _Bids, root: Array) -> _Bids:
    def visit(search: _Search) -> _Search:
        profits = gains_of(search.row) - bids.prices
        unmatched_loss = search.loss + _at(lanes, profits, search.column)
        drop_column = jnp.where(
            unmatched_loss < search.drop_loss, search.column, search.drop_column
        )
        drop_loss = jnp.minimum(unmatched_loss, search.drop_loss)
        offers = jnp.where(search.visited == 0, unmatched_loss - profits, search.losses)
        losses = jnp.minimum(offers, search.losses)
        keys = jnp.where(search.visited == 0, 2 * losses + jnp.minimum(bids.owners + 1, 1), 0)
        key = keys.min()
        loss = jnp.minimum(key >> 1, drop_loss)
        column = jnp.where(loss < drop_loss, _first(lanes, keys == key), NONE)
        return _Search(
            _at(lanes, bids.owners + 1, column) - 1,
            *(column, loss, drop_column, drop_loss, losses),
            previous=jnp.where(offers < search.losses, search.column, search.previous),
            visited=jnp.where(lanes == column, 1, search.visited),
        )

    def move(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        column, owners = loop
        before = _at(lanes, search.previous, column)
        taker = jnp.where(before == NONE, root, _at(lanes, owners, before))
        return before, jnp.where(lanes == column, taker, owners)

    none, zero, zeros = jnp.int32(NONE), jnp.int32(0), lanes * 0
    start = _Search(root, none, zero, none, zero, zeros, zeros + NONE, zeros)
    search = lax.while_loop(lambda search: search.row != NONE, visit, start)
    end = jnp.where(search.column == NONE, search.drop_column, search.column)
    _, owners = lax.while_loop(lambda loop: loop[0] != NONE, move, (end, bids.owners))
    prices = bids.prices + search.visited * (search.loss - search.losses)
    return _Bids(owners, prices, bids.waiting)


def _at(lanes: Array, values: Array, lane: Array) -> Array:
    """The value in one lane, or 0 for NONE."""
    return jnp.where(lanes == lane, values, 0).sum(dtype=jnp.int32)


def _first(lanes: Array, mask: Array) -> Array:
    return jnp.where(mask, lanes, len(lanes)).min()
