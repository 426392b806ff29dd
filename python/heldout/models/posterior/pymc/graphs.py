"""PyTensor graphs, freed of their data containers and of checks that span all terms."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.graph import FunctionGraph, node_rewriter, rewrite_graph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.math import All
from pytensor.tensor.random.type import RandomType

from ...._base.types import Foreign


def frozen(outputs: Sequence[Foreign]) -> list[Foreign]:
    """A copy in which data containers are constants, so that `set_data` cannot reach it."""
    constants = {
        own: own.type.filter_variable(own.get_value())
        for own in graph_inputs(outputs)
        if isinstance(own, SharedVariable) and not isinstance(own.type, RandomType)
    }
    return list(clone_replace(list(outputs), constants))


def twin_of(variable: Foreign) -> Foreign:
    """The same variable of the same parents, which replacing the model's own leaves in place."""
    return variable.owner.clone().outputs[variable.index]


def rewritten(outputs: Sequence[Foreign], *rewriters: Foreign) -> list[Foreign]:
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    in2out(*rewriters).rewrite(graph)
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
        if len(own) != len(shape) or not all(
            a == 1 or (a and a == b) for a, b in zip(own, shape, strict=True)
        ):
            condition = condition.all()
        terms = pt.switch(condition, terms, np.array(-np.inf, terms.dtype))
    return [terms]


@node_rewriter([CheckParameterValue])  # type: ignore[untyped-decorator]
def _drop_check(graph: Foreign, node: Foreign) -> list[Foreign]:
    return [node.inputs[0]]


def checked_by_term(outputs: Sequence[Foreign]) -> list[Foreign]:
    """An invalid parameter makes its own term -inf. PyMC's check would take all the others too."""
    return rewritten(outputs, _check_each_term)


def unchecked(outputs: Sequence[Foreign]) -> list[Foreign]:
    """For the posterior's own draws, whose parameters are valid."""
    return rewritten(outputs, _drop_check)
