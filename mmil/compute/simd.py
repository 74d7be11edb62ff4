# mypy: allow-untyped-defs, allow-untyped-calls
"""Vectors of float32 that live in registers, for use inside compiled loops.

numba has no float16 and vectorises only simple loops. These primitives give it both, on any processor:
LLVM splits a vector that is wider than the hardware's. Arrays must be C-contiguous and are indexed flat,
with no bounds check. A uint16 array stands for float16 and is converted on the way in and out.
"""

import operator

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8

_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes):
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.FloatType(), lanes)
        super().__init__(f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, vector):
        super().__init__(manager, vector, vector.llvm)


def _address(context, builder, array_type, array, index):
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _stored_as(array, lanes):
    if array.layout != "C" or array.dtype not in (types.uint16, types.float32):
        raise TypeError(f"vectors need a contiguous float32 or uint16 array, not {array}")
    return ir.VectorType(ir.HalfType() if array.dtype == types.uint16 else ir.FloatType(), lanes)


def _converts_float16(context):
    """Whether the target has instructions for it. Without them LLVM calls a function that is not linked in."""
    triple, _, features = context.codegen().magic_tuple()
    return not triple.startswith("x86") or {"+avx", "+f16c"} <= set(features.split(","))


def _lane_types(value):
    """Vectors of int16, int32 and float32 as wide as `value`."""
    return (ir.VectorType(kind, value.type.count) for kind in (ir.IntType(16), _INT, ir.FloatType()))


def _widen_by_bits(builder, value):
    shorts, ints, floats = _lane_types(value)
    bits = builder.zext(builder.bitcast(value, shorts), ints)
    size = builder.and_(bits, ints(0x7FFF))
    special = builder.icmp_signed(">=", size, ints(0x7C00))  # infinity and NaN
    normal = builder.add(builder.shl(size, ints(13)), builder.select(special, ints(224 << 23), ints(112 << 23)))
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, floats), floats(2.0**-24)), ints)
    wide = builder.select(builder.icmp_signed("<", size, ints(0x400)), subnormal, normal)
    return builder.bitcast(builder.or_(wide, builder.shl(builder.xor(bits, size), ints(16))), floats)


def _narrow_by_bits(builder, value):
    """Rounds to the nearest, and to even at a tie, as the instruction does."""
    shorts, ints, floats = _lane_types(value)
    bits = builder.bitcast(value, ints)
    size = builder.and_(bits, ints(0x7FFFFFFF))
    odd = builder.and_(builder.lshr(size, ints(13)), ints(1))
    narrow = builder.lshr(builder.add(builder.add(size, ints(0xFFF - (112 << 23))), odd), ints(13))
    # float32's steps above 0.5 are float16's subnormal ones, so adding it does the rounding.
    shifted = builder.bitcast(builder.fadd(builder.bitcast(size, floats), floats(0.5)), ints)
    for comparison, limit, result in (
        ("<", 113 << 23, builder.sub(shifted, ints(126 << 23))),
        (">=", 143 << 23, ints(0x7C00)),  # too large: infinity
        (">", 255 << 23, ints(0x7E00)),  # NaN
    ):
        narrow = builder.select(builder.icmp_signed(comparison, size, ints(limit)), result, narrow)
    narrow = builder.trunc(builder.or_(narrow, builder.lshr(builder.xor(bits, size), ints(16))), shorts)
    return builder.bitcast(narrow, ir.VectorType(ir.HalfType(), shorts.count))


def _broadcast(builder, value, vector):
    first = builder.insert_element(ir.Constant(vector.llvm, None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, vector.lanes), None))


@intrinsic(prefer_literal=True)
def load(_, array, index, lanes):
    """`array.flat[index : index + lanes]`; `lanes` is a constant."""
    vector = Vector(lanes.literal_value)
    stored = _stored_as(array, vector.lanes)

    def generate(context, builder, signature, arguments):
        address = _address(context, builder, array, *arguments[:2])
        value = builder.load(builder.bitcast(address, stored.as_pointer()), align=1)
        if stored == vector.llvm:
            return value
        return builder.fpext(value, vector.llvm) if _converts_float16(context) else _widen_by_bits(builder, value)

    return vector(array, types.intp, lanes), generate


@intrinsic
def store(_, array, index, vector):
    """`array.flat[index : index + lanes] = vector`."""
    stored = _stored_as(array, vector.lanes)

    def generate(context, builder, signature, arguments):
        address = _address(context, builder, array, *arguments[:2])
        value = arguments[2]
        if stored != vector.llvm:
            value = builder.fptrunc(value, stored) if _converts_float16(context) else _narrow_by_bits(builder, value)
        builder.store(value, builder.bitcast(address, stored.as_pointer()), align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic(prefer_literal=True)
def splat(_, value, lanes):
    """`value` in every lane; `lanes` is a constant."""
    vector = Vector(lanes.literal_value)
    return vector(types.float32, lanes), lambda _, builder, __, arguments: _broadcast(builder, arguments[0], vector)


@intrinsic
def total(_, vector):
    """The sum of the lanes."""

    def generate(context, builder, signature, arguments):
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), vector.llvm])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{vector.lanes}f32")
        return builder.call(add, [ir.FloatType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return types.float32(vector), generate


@intrinsic
def sqrt(_, vector):
    def generate(context, builder, signature, arguments):
        kind = ir.FunctionType(vector.llvm, [vector.llvm])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{vector.lanes}f32")
        return builder.call(root, arguments)

    return vector(vector), generate


@intrinsic
def maximum(_, left, right):
    def generate(context, builder, signature, arguments):
        return builder.select(builder.fcmp_ordered(">", *arguments, flags=("contract",)), *arguments)

    return left(left, left), generate


@intrinsic(prefer_literal=True)
def from_bits(_, vector, keep, add):
    """The float32 values whose bits are `int(vector) & keep | add`."""

    def generate(context, builder, signature, arguments):
        _, ints, floats = _lane_types(arguments[0])
        bits = builder.and_(builder.fptosi(arguments[0], ints), ints(keep.literal_value))
        return builder.bitcast(builder.or_(bits, ints(add.literal_value)), floats)

    return vector(vector, keep, add), generate


@intrinsic
def prefetch(_, array, index):
    """Start fetching the cache line that holds `array.flat[index]`."""

    def generate(context, builder, signature, arguments):
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INT(0), _INT(2), _INT(1)])  # for reading, into L2, data

    return types.void(array, types.intp), generate


def _define(operators, instruction):
    """Give vectors an arithmetic operator; the right side is a vector or a number."""

    @intrinsic
    def apply(_, left, right):
        scalar = not isinstance(right, Vector)

        def generate(context, builder, signature, arguments):
            other = _broadcast(builder, arguments[1], left) if scalar else arguments[1]
            return getattr(builder, instruction)(arguments[0], other, flags=("contract",))

        return left(left, types.float32 if scalar else left), generate

    def choose(left, right):
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) else None

    for symbol in operators:
        overload(symbol)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")
