"""Computing some rows of a JAX function's output without the others.

The wish for those rows is passed back through each operation that treats rows one by one. Where it
can go no further, the value is computed whole, once for all draws, and its rows are taken.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from ...._base.types import Array, Foreign, Indices
from ....sources.readers.reader import BLOCK_CELLS
from ..model import Slices, is_worth_slicing

_ELEMENTWISE = frozenset(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e
    bitcast_convert_type cbrt ceil clamp convert_element_type copy cos cosh cospi digamma div eq erf
    erf_inv erfc exp exp2 expm1 floor ge gt igamma igammac integer_pow is_finite le lgamma log log1p
    logistic lt max min mul ne neg nextafter not or polynomial pow regularized_incomplete_beta rem
    round rsqrt select_n shift_left shift_right_arithmetic shift_right_logical sign sin sinh sinpi
    sqrt square stop_gradient sub tan tanh xor""".split()  # noqa: SIM905
)
_REDUCTIONS = frozenset(f"reduce_{kind}" for kind in ("and", "max", "min", "or", "prod", "sum"))
_ALONG_ONE_AXIS = {"concatenate": "dimension", "cumsum": "axis", "cumprod": "axis"}
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
"""Each has an inner program, in this parameter, that gives its value."""


class _Wish(NamedTuple):
    """Some rows of a variable along an axis, or with None, all of it."""

    variable: Foreign
    axis: int | None


def _run(
    jaxpr: Foreign, consts: Sequence[Foreign], args: Sequence[Foreign], wanted: Sequence[Foreign]
) -> list[Foreign]:
    """The values of some variables of a program. Calls are followed, so tracing this flattens
    it."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *args], strict=True))

    def value(atom: Foreign) -> Foreign:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for step in jaxpr.eqns:
        inputs = [value(atom) for atom in step.invars]
        if step.primitive.name in _CALLS:
            inner = step.params[_CALLS[step.primitive.name]]
            outputs = _run(inner.jaxpr, inner.consts, inputs, inner.jaxpr.outvars)
        else:
            outputs = step.primitive.bind(*inputs, **step.params)
            outputs = outputs if step.primitive.multiple_results else [outputs]
        values.update(zip(step.outvars, outputs, strict=True))
    return [value(atom) for atom in wanted]


def _input_axes(step: Foreign, axis: int) -> list[int | None] | None:
    """The axis of each input that runs along this axis of the output. None if rows are mixed."""
    name, params, shape = step.primitive.name, step.params, step.outvars[0].aval.shape
    shapes = [atom.aval.shape for atom in step.invars]
    if name in _ELEMENTWISE:
        return [axis if own and own[axis] == shape[axis] else None for own in shapes]
    if name in _REDUCTIONS or name == "squeeze":
        removed = params["dimensions" if name == "squeeze" else "axes"]
        return [[at for at in range(len(shapes[0])) if at not in removed][axis]]
    if name in _ALONG_ONE_AXIS and params[_ALONG_ONE_AXIS[name]] != axis:
        return [axis] * len(shapes)
    if name == "transpose":
        return [params["permutation"][axis]]
    if name == "broadcast_in_dim":
        own = [at for at, to in enumerate(params["broadcast_dimensions"]) if to == axis]
        return [own[0] if own and shapes[0][own[0]] == shape[axis] else None]
    if (
        name == "reshape"
        and params["dimensions"] is None
        and shapes[0][: axis + 1] == shape[: axis + 1]
    ):
        return [axis]
    if name == "slice" and shapes[0][axis] == shape[axis]:
        return [axis]
    if name == "dot_general":
        return _product_axes(params["dimension_numbers"], shapes, axis)
    if name == "gather":
        return _gather_axes(params["dimension_numbers"], axis)
    return None


def _product_axes(numbers: Foreign, shapes: list[tuple[int, ...]], axis: int) -> list[int | None]:
    """The output has the batch axes, then the left's free axes, then the right's."""
    contracted, batch = numbers
    free = [
        [at for at in range(len(shapes[side])) if at not in (*contracted[side], *batch[side])]
        for side in (0, 1)
    ]
    pairs = [
        *zip(*batch, strict=True),
        *((at, None) for at in free[0]),
        *((None, at) for at in free[1]),
    ]
    return list(pairs[axis])


def _gather_axes(numbers: Foreign, axis: int) -> list[int | None] | None:
    if axis in numbers.offset_dims:
        return None
    of_indices = axis - sum(at < axis for at in numbers.offset_dims)
    batching = dict(
        zip(numbers.start_indices_batching_dims, numbers.operand_batching_dims, strict=True)
    )
    return [batching.get(of_indices), of_indices]


def _resized(step: Foreign, axis: int, width: int) -> dict[str, Any]:
    """The parameters of a step that gives only `width` rows."""
    key = {"broadcast_in_dim": "shape", "reshape": "new_sizes", "slice": "limit_indices"}.get(
        step.primitive.name
    )
    if key is None:
        return dict(step.params)
    return {**step.params, key: (*step.params[key][:axis], width, *step.params[key][axis + 1 :])}


class _Plan:
    """The steps that give rows, in order, and the variables that they need whole."""

    def __init__(self, jaxpr: Foreign, axis: int) -> None:
        self.goal = _Wish(jaxpr.outvars[0], axis)
        self.steps: list[tuple[Foreign, int, list[_Wish | Foreign]]] = []
        axes_wanted: dict[Foreign, list[int | None]] = {self.goal.variable: [axis]}
        granted = set()
        for step in reversed(jaxpr.eqns):
            for own in axes_wanted.get(step.outvars[0], ()) if len(step.outvars) == 1 else ():
                if own is None or (axes := _input_axes(step, own)) is None:
                    continue
                inputs = [
                    atom if isinstance(atom, Literal) else _Wish(atom, at)
                    for atom, at in zip(step.invars, axes, strict=True)
                ]
                for wish in inputs:
                    if isinstance(wish, _Wish) and wish.axis not in axes_wanted.setdefault(
                        wish.variable, []
                    ):
                        axes_wanted[wish.variable].append(wish.axis)
                self.steps.insert(0, (step, own, inputs))
                granted.add(_Wish(step.outvars[0], own))
        wishes = (_Wish(variable, own) for variable, axes in axes_wanted.items() for own in axes)
        self.leaves = [wish for wish in wishes if wish not in granted]

    def rows(self, wholes: dict[Foreign, Foreign], rows: Foreign) -> Foreign:
        values = {
            wish: wholes[wish.variable]
            if wish.axis is None
            else jnp.take(wholes[wish.variable], rows, wish.axis, mode="clip")
            for wish in self.leaves
        }
        for step, axis, inputs in self.steps:
            operands = [values[own] if isinstance(own, _Wish) else own.val for own in inputs]
            values[_Wish(step.outvars[0], axis)] = step.primitive.bind(
                *operands, **_resized(step, axis, len(rows))
            )
        return values[self.goal]


def _varying(jaxpr: Foreign) -> set[Foreign]:
    """The variables that depend on the point."""
    varying = set(jaxpr.invars)
    for step in jaxpr.eqns:
        if any(not isinstance(atom, Literal) and atom in varying for atom in step.invars):
            varying.update(step.outvars)
    return varying


def sliced(
    function: Callable[[Foreign], Foreign], axis: int, points: Array, is_double: bool
) -> Slices | None:
    """None if too much of `function`, which takes one point, would have to be held whole."""
    with jax.enable_x64(is_double):
        nested = jax.make_jaxpr(function)(points[0])
        flat = jax.make_jaxpr(
            lambda point: _run(nested.jaxpr, nested.consts, [point], nested.jaxpr.outvars)
        )(points[0])
        plan, is_varying = _Plan(flat.jaxpr, axis), _varying(flat.jaxpr).__contains__
        needed = list(dict.fromkeys(wish.variable for wish in plan.leaves))
        varying, fixed = (
            [own for own in needed if is_varying(own)],
            [own for own in needed if not is_varying(own)],
        )
        shape = plan.goal.variable.aval.shape
        n_held = sum(math.prod(own.aval.shape) for own in varying)
        if not varying or not is_worth_slicing(n_held, points.shape[1], math.prod(shape)):
            return None

        def needed_whole(
            consts: list[Foreign], point: Foreign
        ) -> tuple[list[Foreign], list[Foreign]]:
            values = _run(flat.jaxpr, consts, [point], [*fixed, *varying])
            return values[: len(fixed)], values[len(fixed) :]

        wholes = jax.jit(jax.vmap(needed_whole, (None, 0), (None, 0)))(flat.consts, points)

    def of_one_draw(of_data: list[Foreign], of_draw: list[Foreign], rows: Foreign) -> Foreign:
        return plan.rows(dict(zip([*fixed, *varying], [*of_data, *of_draw], strict=True)), rows)

    compiled = jax.jit(jax.vmap(of_one_draw, (None, 0, None)))
    usual_width = max(BLOCK_CELLS // len(points) * shape[axis] // math.prod(shape), 1)

    def slices(rows: Indices, threads: int | None) -> Array:
        # Padded to a few widths, since each is compiled.
        width = usual_width * 2 ** max(math.ceil(math.log2(len(rows) / usual_width)), 0)
        with jax.enable_x64(is_double):
            block = np.asarray(compiled(*wholes, np.resize(rows, width)))
        return block[(slice(None),) * (axis + 1) + (slice(len(rows)),)]

    return slices
