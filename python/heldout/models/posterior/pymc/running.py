"""PyTensor graphs as functions.

Compiling one takes seconds, which is as long as the whole job of a small model. So a graph that is
all operations on whole arrays is left to NumPy, and only the others are compiled.
"""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import FunctionGraph, node_rewriter, rewrite_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.graph.traversal import ancestors, applys_between
from pytensor.sparse import SparseTensorType
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular

from ...._base.types import Array, Foreign
from .graphs import rewritten

_AS_WRITTEN = Mode(linker="py", optimizer=None)
"""Each operation is a NumPy call, and nothing is compiled."""
_LOCK = threading.Lock()
"""For building any function, and for running one with an inner graph, whose workspace is shared."""
_MAX_UNROLLED = 6
"""The correlated effects of a group are seldom more, and a solve takes size^2 / 2 operations."""


@node_rewriter([Elemwise])  # type: ignore[untyped-decorator]
def _as_ufuncs(graph: Foreign, node: Foreign) -> list[Foreign] | None:
    """The common operations for which PyTensor knows no NumPy function."""
    x, *others = node.inputs
    match node.op.scalar_op:
        case ps.math.Softplus():
            # A logistic likelihood has softplus(x) and softplus(-x), which share the costly part.
            is_negation = x.owner and isinstance(getattr(x.owner.op, "scalar_op", None), ps.Neg)
            size = pt.abs(x.owner.inputs[0] if is_negation else x)
            new = pt.maximum(x, 0) + pt.log1p(pt.exp(-size))
        case ps.math.Log1mexp():
            new = pt.switch(x < np.log(0.5), pt.log1p(-pt.exp(x)), pt.log(-pt.expm1(x)))
        case ps.Clip():
            new = pt.minimum(pt.maximum(x, others[0]), others[1])
        case ps.Second():
            new = pt.broadcast_to(others[0], pt.broadcast_shape(x, others[0]))
        case ps.Identity():
            new = x
        case _:
            return None
    return [new.astype(node.outputs[0].dtype)]


@node_rewriter([Blockwise])  # type: ignore[untyped-decorator]
def _as_whole_arrays(graph: Foreign, node: Foreign) -> list[Foreign] | None:
    """The common operations that PyTensor would repeat for each item of a batch."""
    n_batch_axes = node.op.batch_ndim(node)
    match node.op.core_op:
        case Join(axis=axis):
            joined = pt.concat_with_broadcast(node.inputs, axis=n_batch_axes + axis)
            return [joined]
        case SolveTriangular(lower=True, unit_diagonal=False, b_ndim=1):
            lower, right = node.inputs
            size = lower.type.shape[-1] or right.type.shape[-1]
            if size is None or size > _MAX_UNROLLED:
                return None
            solved: list[Foreign] = []
            for row in range(size):
                known = sum(lower[..., row, column] * own for column, own in enumerate(solved))
                solved.append((right[..., row] - known) / lower[..., row, row])
            return [pt.stack(solved, axis=-1).astype(node.outputs[0].dtype)]
    return None


def _loops_in_python(op: Foreign) -> bool:
    if isinstance(op, Elemwise):
        return not (getattr(op.scalar_op, "nfunc_spec", None) or isinstance(op.scalar_op, ps.Cast))
    if isinstance(op, Blockwise):
        return not (op.gufunc_spec or getattr(op.core_op, "gufunc_spec", None))
    return isinstance(op, HasInnerGraph)


class Runnable:
    """A graph as a function that any thread may call. Unless `compile`, NumPy runs it."""

    def __init__(
        self, inputs: Sequence[Foreign], outputs: Sequence[Foreign], *, compile: bool = False
    ) -> None:
        self._inputs, self._outputs = (
            list(inputs),
            list(outputs) if compile else _for_numpy(outputs),
        )
        self._is_compiled = compile
        self._idle: list[Callable[..., list[Array]]] = []
        cores = (getattr(node.op, "core_op", node.op) for node in applys_between(inputs, outputs))
        self._is_exclusive = compile or any(isinstance(op, HasInnerGraph) for op in cores)

    def _built(self) -> Callable[..., list[Array]]:
        mode = None if self._is_compiled else _AS_WRITTEN
        function: Callable[..., list[Array]] = pytensor.function(
            self._inputs,
            self._outputs,
            mode=mode,
            on_unused_input="ignore",
            trust_input=True,
            accept_inplace=True,
        )
        return function

    def __call__(self, *values: Foreign) -> list[Array]:
        pairs = zip(values, self._inputs, strict=True)
        with np.errstate(all="ignore"):
            typed = [
                np.asarray(value, own.dtype) if hasattr(own, "dtype") else value
                for value, own in pairs
            ]
            # A function holds its own workspace, so each call needs one to itself. A compiled one
            # holds the interpreter too, so a second would gain nothing.
            with _LOCK:
                function = self._idle.pop() if self._idle else self._built()
                if self._is_exclusive:
                    self._idle.append(function)
                    return function(*typed)
            try:
                return function(*typed)
            finally:
                self._idle.append(function)


def _for_numpy(outputs: Sequence[Foreign]) -> list[Foreign]:
    expanded = rewritten(outputs, _as_ufuncs, _as_whole_arrays)
    return list(rewrite_graph(expanded, include=(), custom_rewrite=MergeOptimizer()))


def _stacks(inputs: Sequence[Foreign]) -> list[Foreign]:
    return [pt.tensor(dtype=own.dtype, shape=(None, *own.type.shape)) for own in inputs]


def batched(
    inputs: Sequence[Foreign],
    outputs: Sequence[Foreign],
    shared: Sequence[Foreign] = (),
    *,
    may_loop: bool = False,
) -> Runnable:
    """A function of `inputs` with a new first axis, which every output gains, and then of
    `shared`.

    With `may_loop`, it is not compiled even if NumPy would have to loop over the batch.
    """
    if any(isinstance(own.type, SparseTensorType) for own in ancestors(outputs)):
        return compiled_loop(inputs, outputs, shared)  # A sparse matrix cannot gain an axis.
    stacks = _stacks(inputs)
    vectorised = vectorize_graph(list(outputs), dict(zip(inputs, stacks, strict=True)))
    whole = [
        new if new.ndim > old.ndim else pt.broadcast_to(new, (stacks[0].shape[0], *new.shape))
        for old, new in zip(outputs, vectorised, strict=True)
    ]
    graph = FunctionGraph(outputs=whole, clone=True, copy_inputs=False)
    # That one rewrite for sparse matrices would search for BLAS, and warn if there is none.
    rewrite_graph(
        graph, include=("ShapeOpt", "canonicalize", "specialize"), exclude=("local_usmm",)
    )
    nodes = applys_between(stacks, _for_numpy(graph.outputs))
    if not may_loop and any(_loops_in_python(node.op) for node in nodes):
        return compiled_loop(inputs, outputs, shared)
    return Runnable([*stacks, *shared], graph.outputs)


def compiled_loop(
    inputs: Sequence[Foreign], outputs: Sequence[Foreign], shared: Sequence[Foreign] = ()
) -> Runnable:
    """As `batched`. A loop compiles in half the time of a vectorised graph, and runs as fast."""

    def one_step(*values: Foreign) -> list[Foreign]:
        return list(
            clone_replace(list(outputs), dict(zip([*inputs, *shared], values, strict=True)))
        )

    stacks = _stacks(inputs)
    found = pytensor.scan(one_step, stacks, non_sequences=list(shared), return_updates=False)
    return Runnable([*stacks, *shared], found if isinstance(found, list) else [found], compile=True)
