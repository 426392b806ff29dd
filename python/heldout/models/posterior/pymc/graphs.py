"""PyTensor graphs: freed of their data containers and global checks, and run on batches."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph import FunctionGraph, node_rewriter, rewrite_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import applys_between, graph_inputs
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All
from pytensor.tensor.random.type import RandomType

from ...._base.types import Array, Foreign

_AS_WRITTEN = Mode(linker="py", optimizer=None)
"""Each operation is a NumPy call, and nothing is compiled."""


def frozen(outputs: Sequence[Foreign]) -> list[Foreign]:
    """A copy in which data containers are constants, so that `set_data` cannot reach it."""
    constants = {
        own: own.type.filter_variable(own.get_value())
        for own in graph_inputs(outputs)
        if isinstance(own, SharedVariable) and not isinstance(own.type, RandomType)
    }
    return list(clone_replace(list(outputs), constants))


def _rewritten(outputs: Sequence[Foreign], rewriter: Foreign) -> list[Foreign]:
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    in2out(rewriter).rewrite(graph)
    return list(graph.outputs)


def simplified(outputs: Sequence[Foreign]) -> list[Foreign]:
    """With constants folded, and such forms as log(sigmoid(x)) made stable."""
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    return list(rewrite_graph(graph, include=("ShapeOpt", "canonicalize", "stabilize")).outputs)


def _conditions(test: Foreign) -> list[Foreign]:
    """The arrays that a check of parameters wants to be true everywhere."""
    if test.owner and isinstance(test.owner.op, All | MakeVector | ScalarFromTensor):
        return [own for inner in test.owner.inputs for own in _conditions(inner)]
    return [pt.as_tensor(test)]


@node_rewriter([CheckParameterValue])  # type: ignore[untyped-decorator]
def _check_each_term(graph: Foreign, node: Foreign) -> list[Foreign]:
    terms, *tests = node.inputs
    shape = terms.type.shape
    for condition in (own for test in tests for own in _conditions(test)):
        if condition.ndim > terms.ndim:
            condition = condition.all(axis=tuple(range(terms.ndim, condition.ndim)))
        own = condition.type.shape
        if len(own) != len(shape) or not all(a == 1 or (a and a == b) for a, b in zip(own, shape, strict=True)):
            condition = condition.all()
        terms = pt.switch(condition, terms, np.array(-np.inf, terms.dtype))
    return [terms]


@node_rewriter([CheckParameterValue])  # type: ignore[untyped-decorator]
def _drop_check(graph: Foreign, node: Foreign) -> list[Foreign]:
    return [node.inputs[0]]


def checked_by_term(outputs: Sequence[Foreign]) -> list[Foreign]:
    """An invalid parameter makes its own term -inf. PyMC's check would take all the others too."""
    return _rewritten(outputs, _check_each_term)


def unchecked(outputs: Sequence[Foreign]) -> list[Foreign]:
    """For the posterior's own draws, whose parameters are valid."""
    return _rewritten(outputs, _drop_check)


@node_rewriter([Elemwise])  # type: ignore[untyped-decorator]
def _as_ufuncs(graph: Foreign, node: Foreign) -> list[Foreign] | None:
    """The common operations for which PyTensor knows no NumPy function."""
    x, *others = node.inputs
    match node.op.scalar_op:
        case ps.math.Softplus():
            new = pt.maximum(x, 0) + pt.log1p(pt.exp(-pt.abs(x)))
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


def _loops_in_python(op: Foreign) -> bool:
    if isinstance(op, Elemwise):
        return not (getattr(op.scalar_op, "nfunc_spec", None) or isinstance(op.scalar_op, ps.Cast))
    if isinstance(op, Blockwise):
        return not (op.gufunc_spec or getattr(op.core_op, "gufunc_spec", None))
    return isinstance(op, HasInnerGraph)


class Runnable:
    """A graph as a function. NumPy runs it at once if it can without loops; else it is compiled."""

    def __init__(self, inputs: Sequence[Foreign], outputs: Sequence[Foreign], *, compile: bool | None = None) -> None:
        for_numpy = _rewritten(outputs, _as_ufuncs)
        if compile is None:
            compile = any(_loops_in_python(node.op) for node in applys_between(inputs, for_numpy))
        self._inputs, self._outputs = list(inputs), list(outputs) if compile else for_numpy
        self._is_compiled, self._lock = compile, threading.Lock()
        self._idle: list[Callable[..., list[Array]]] = []

    def _built(self) -> Callable[..., list[Array]]:
        mode = None if self._is_compiled else _AS_WRITTEN
        function: Callable[..., list[Array]] = pytensor.function(
            self._inputs, self._outputs, mode=mode, on_unused_input="ignore", trust_input=True, accept_inplace=True
        )
        return function

    def __call__(self, *values: Foreign) -> list[Array]:
        pairs = zip(values, self._inputs, strict=True)
        with np.errstate(all="ignore"):
            typed = [np.asarray(value, own.dtype) if hasattr(own, "dtype") else value for value, own in pairs]
            # A function holds its own workspace, so each call needs one to itself. A compiled one
            # holds the interpreter too, so a second would gain nothing.
            with self._lock:
                function = self._idle.pop() if self._idle else self._built()
                if self._is_compiled:
                    self._idle.append(function)
                    return function(*typed)
            try:
                return function(*typed)
            finally:
                self._idle.append(function)


def batched(
    inputs: Sequence[Foreign], outputs: Sequence[Foreign], shared: Sequence[Foreign] = (), *, compile: bool | None = None
) -> Runnable:
    """A function of `inputs` with a new first axis, which every output gains, and then of `shared`."""
    stacks = [pt.tensor(dtype=own.dtype, shape=(None, *own.type.shape)) for own in inputs]
    vectorised = vectorize_graph(list(outputs), dict(zip(inputs, stacks, strict=True)))
    whole = [
        new if new.ndim > old.ndim else pt.broadcast_to(new, (stacks[0].shape[0], *new.shape))
        for old, new in zip(outputs, vectorised, strict=True)
    ]
    graph = FunctionGraph(outputs=whole, clone=True, copy_inputs=False)
    rewrite_graph(graph, include=("ShapeOpt", "canonicalize", "specialize"))
    return Runnable([*stacks, *shared], graph.outputs, compile=compile)
