"""Computing some rows of a PyTensor graph's output without the others.

The wish for those rows is passed back through each operation that treats rows one by one. Where it
can go no further, the value is computed whole, once for all draws, and its rows are taken.
"""

import math
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import truncated_graph_inputs
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor
from threadpoolctl import ThreadpoolController

from ...._base.batches import for_batches
from ...._base.types import Array, Floats, Foreign, Indices
from ..model import Slices, is_worth_slicing
from .running import batched

TILE_CELLS = 2**17
"""NumPy makes an array at each step. These stay in the cache, and still repay each call's cost."""


def _rows_of(output: Foreign, axis: int, rows: Foreign) -> Foreign:
    @cache
    def part(variable: Foreign, axis: int) -> Foreign:
        if variable.type.broadcastable[axis]:
            return variable
        found = through(variable.owner, axis) if variable.owner else None
        return pt.take(variable, rows, axis=axis) if found is None else found

    def through(node: Foreign, axis: int) -> Foreign:
        first, *others = node.inputs
        match node.op:
            case Elemwise() if len(node.outputs) == 1:
                return node.op(*(part(own, axis) for own in node.inputs))
            case DimShuffle(new_order=order):
                return part(first, order[axis]).dimshuffle(order)
            case CAReduce(axis=removed) if removed is not None:
                return node.op(
                    part(first, [at for at in range(first.ndim) if at not in removed][axis])
                )
            case Dot():
                return (
                    node.op(part(first, 0), *others)
                    if axis == 0
                    else node.op(first, part(others[0], 1))
                )
            case SpecifyShape():
                return part(first, axis)
            case Alloc() if first.ndim == len(others):
                return pt.alloc(
                    part(first, axis), *others[:axis], rows.shape[0], *others[axis + 1 :]
                )
            case Join(axis=joined) if joined != axis:
                return pt.join(joined, *(part(own, axis) for own in node.inputs))
            case AdvancedSubtensor(idx_list=entries) if _indexes_leading_axes(
                entries, others, axis
            ):
                return node.op(first, *(part(own, axis) if own.ndim else own for own in others))
        return None

    return part(output, axis)


def _indexes_leading_axes(entries: tuple[object, ...], indices: list[Foreign], axis: int) -> bool:
    """Whether integers, and arrays of them of one shape, come first and so lead the output."""
    ranks = {own.ndim for own in indices} - {0}
    are_alike = (
        len(ranks) == 1 and min(ranks) > axis and all(own.dtype != "bool" for own in indices)
    )
    return are_alike and entries[: len(indices)] == tuple(range(len(indices)))


def sliced(point: Foreign, output: Foreign, axis: int, points: Floats, n_obs: int) -> Slices | None:
    """None if too much of `output`, which is a graph of `point`, would have to be held whole."""
    rows = pt.lvector("rows")
    of_rows = _rows_of(output, axis, rows)
    needed = [own for own in truncated_graph_inputs([of_rows], [rows]) if own is not rows]
    varying = [own for own in needed if point in truncated_graph_inputs([own], [point])]
    if not varying:
        return None
    whole = batched([point], varying, may_loop=True)
    n_held = sum(own[0].size for own in whole(points[:1]))
    if not is_worth_slicing(n_held, points.shape[1], n_obs):
        return None
    wholes, compute = whole(points), batched(varying, [of_rows], [rows])
    pools = ThreadpoolController()

    def slices(rows: Indices, threads: int | None) -> Array:
        [first] = compute(*(own[:1] for own in wholes), rows)
        block = np.empty((len(points), *first.shape[1:]), first.dtype)

        def fill(draws: slice) -> None:
            [block[draws]] = compute(*(own[draws] for own in wholes), rows)

        # The tiles are already spread over threads, which those of BLAS would only spin against.
        with pools.limit(limits=1, user_api="blas"):
            for_batches(fill, len(points), math.ceil(TILE_CELLS / first.size), threads)
        return block

    return slices
