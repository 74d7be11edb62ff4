# mypy: allow-untyped-defs, allow-untyped-calls
"""Products of 8-bit integers on x86, up to four times as fast as those of float32, for use inside compiled loops.

A *word* is an int32 that holds four bytes. With VNNI, one instruction multiplies a vector of unsigned words by one of
signed words and adds up each word's products. AVX2 first adds neighbours in 16 bits, which must not saturate.
"""

from functools import reduce

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from mmil.compute.simd import Vector

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
AVAILABLE = "+avx2" in _FEATURES
_LANES = 16 if "+avx512bw" in _FEATURES else 8
VNNI = ("+avx512vnni" if _LANES == 16 else "+avxvnni") in _FEATURES

LARGEST, LARGEST_UNSIGNED = (127, 255) if VNNI else (90, 181)  # safe whatever their neighbours are
ROWS, TILE = _LANES // 2, 2 * _LANES  # of one block of sums, which fills half the registers
ROUNDING = np.float32(1.5 * 2**23)  # a float32 this large has its nearest integer in its low bits

_INSTRUCTIONS = {
    8: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
    16: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
}
_INT = ir.IntType(32)
_WORDS = ir.VectorType(_INT, _LANES)


def _data(context, builder, array_type, array):
    return builder.bitcast(context.make_array(array_type)(context, builder, array).data, _INT.as_pointer())


def _shuffled(builder, first, second, lanes):
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _spread(builder, words, index):
    first = builder.insert_element(_WORDS(None), builder.load(builder.gep(words, [index])), _INT(0))
    return _shuffled(builder, first, first, [0] * _LANES)


def _multiply_add(builder, sums, *words):
    """`sums` plus the products of unsigned and signed words."""

    def call(name, result, *arguments):
        kind = ir.FunctionType(result, [each.type for each in arguments])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}"), arguments)

    if VNNI:
        return call(f"avx512.vpdpbusd.{32 * _LANES}", _WORDS, sums, *words)
    shorts, octets = ir.VectorType(ir.IntType(16), 2 * _LANES), ir.VectorType(ir.IntType(8), 4 * _LANES)
    narrow, wide = _INSTRUCTIONS[_LANES]
    part = call(narrow, shorts, *(builder.bitcast(each, octets) for each in words))
    return builder.add(sums, call(wide, _WORDS, part, shorts(1)))


@intrinsic
def products(_, unsigned, signed, corner, strides, depth, starts, row):
    """ROWS vectors of TILE sums, as float32. With arrays indexed flat, in words, and k below `depth`:

    sums[r][t] = starts[row + r] + sum over k of unsigned[k TILE + t] . signed[corner + (r, k) . strides]
    """
    result = types.UniTuple(Vector(TILE), ROWS)

    def generate(context, builder, signature, arguments):
        index, (down, along) = arguments[2].type, cgutils.unpack_tuple(builder, arguments[3])
        left, right, start = (_data(context, builder, signature.args[i], arguments[i]) for i in (0, 1, 5))
        left, right = builder.bitcast(left, _WORDS.as_pointer()), builder.gep(right, [arguments[2]])
        sums = [[cgutils.alloca_once(builder, _WORDS) for _ in range(2)] for _ in range(ROWS)]
        for r, half in np.ndindex(ROWS, 2):
            builder.store(_spread(builder, start, builder.add(arguments[6], index(r))), sums[r][half])
        with cgutils.for_range(builder, arguments[4]) as loop:
            pair = builder.gep(left, [builder.mul(loop.index, index(2))])
            halves = [builder.load(builder.gep(pair, [index(half)]), align=4) for half in range(2)]
            for r in range(ROWS):
                word = _spread(builder, right, builder.add(builder.mul(index(r), down), builder.mul(loop.index, along)))
                for total, words in zip(sums[r], halves, strict=True):
                    builder.store(_multiply_add(builder, builder.load(total), words, word), total)
        joined = [_shuffled(builder, *map(builder.load, halves), range(TILE)) for halves in sums]
        return context.make_tuple(builder, result, [builder.sitofp(each, result.dtype.llvm) for each in joined])

    index = types.intp
    return result(unsigned, signed, index, types.UniTuple(index, 2), index, starts, index), generate


@intrinsic
def store_packed(_, words, index, vectors):
    """Store four vectors of values, each plus ROUNDING, as one vector of words."""

    def generate(context, builder, signature, arguments):
        wide = ir.VectorType(_INT, TILE)
        fields = [
            builder.shl(builder.and_(builder.bitcast(values, wide), wide(255)), wide(8 * place))
            for place, values in enumerate(cgutils.unpack_tuple(builder, arguments[2]))
        ]
        target = builder.gep(_data(context, builder, words, arguments[0]), [arguments[1]])
        builder.store(reduce(builder.or_, fields), builder.bitcast(target, wide.as_pointer()), align=4)

    return types.void(words, types.intp, vectors), generate
