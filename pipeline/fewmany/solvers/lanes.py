"""A numba type that holds one float64 from each of 16 problems, with arithmetic on all at once.

A set has at most a few dozen points, too few for the compiler to vectorise within one problem. With
this type a kernel reads as scalar code, and LLVM maps it to whatever vectors the processor has.
"""

import operator
from typing import Any

import numba.extending
from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

# An intrinsic is called without its first argument, which its own type does not say.
intrinsic: Any = numba.extending.intrinsic

LANES = 16
VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


lanes = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors, with each scalar repeated in every lane."""
    vectors = []
    for kind, value in zip(kinds, values, strict=True):
        if kind != lanes:
            scalar = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(VECTOR(None), scalar, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        vectors.append(value)
    return vectors


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(
        builder.gep(data, [builder.mul(row, row.type(LANES))]), VECTOR.as_pointer()
    )


@intrinsic
def get(typing: Any, array: Any, row: Any) -> Any:
    """One row of a contiguous float64 array of shape (rows, LANES)."""
    return lanes(array, row), lambda c, b, s, a: b.load(_address(c, b, s, a), align=8)


@intrinsic
def put(typing: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (vector,) = _vectors(context, builder, signature.args[2:], arguments[2:])
        builder.store(vector, _address(context, builder, signature, arguments), align=8)

    return types.void(array, row, value), generate


@intrinsic
def full(typing: Any, value: Any) -> Any:
    return lanes(value), lambda c, b, s, a: _vectors(c, b, s.args, a)[0]


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """In each lane: `then if left < right else otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = _vectors(context, builder, signature.args, arguments)
        return builder.select(builder.fcmp_ordered("<", a, b), c, d)

    return lanes(left, right, then, otherwise), generate


def _define(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = _vectors(context, builder, signature.args, arguments)
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return lanes(left, right), generate

    @overload(python_operator)
    def _(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if lanes in (left, right) else None


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)
