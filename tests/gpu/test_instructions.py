"""What the manual says of the instructions and corners that NVIDIA's kernels do not reach."""

import numpy as np
import pytest
from stand_in import Array, Gpu, kernel

STORE = "st.global.u32 [%own], %r0;"
LANES = np.arange(32)

# Code that leaves a constant in %r0.
CONSTANTS = {
    "shl.b32 %r0, 1, 32;": 0,
    "shr.s32 %r0, -8, 99;": 0xFFFFFFFF,
    "mul.hi.s32 %r0, -3, 0x7FFFFFFF;": 0xFFFFFFFE,
    "div.s32 %r0, 0x80000000, -1;": 0x80000000,
    "rem.s32 %r0, -7, 2;": 0xFFFFFFFF,
    "bfe.s32 %r0, 0xA0, 4, 4;": 0xFFFFFFFA,
    "bfe.s32 %r0, 0x80000000, 30, 8;": 0xFFFFFFFE,
    "bfe.u32 %r0, 0x80000000, 30, 8;": 2,
    "bfi.b32 %r0, 0xFF, 0x1001, 4, 4;": 0x10F1,
    "bfind.s32 %r0, -5;": 2,
    "bfind.shiftamt.u32 %r0, 0;": 0xFFFFFFFF,
    "clz.b64 %r0, 0;": 64,
    "popc.b32 %r0, 0xF1;": 5,
    "brev.b32 %r0, 6;": 0x60000000,
    "shf.l.wrap.b32 %r0, 0xC0000000, 1, 33;": 3,
    "shf.r.clamp.b32 %r0, 5, 7, 40;": 7,
    "prmt.b32 %r0, 0x83020100, 0x07060504, 0x1B73;": 0x01FF0783,
    "lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A;": 0x1A,
    "mov.b64 {_, %r0}, 0x500000006;": 5,
    "mov.b16 %h0, 1; mov.b16 %h1, 2; mov.b32 %r0, {%h0, %h1};": 0x20001,
    "setp.lo.and.u32 %p0|%p1, -1, 1, !%p3; selp.u32 %r0, 7, 8, %p1;": 7,
    "setp.ltu.f32 %p0, 0f7FC00000, 1.0; selp.u32 %r0, 1, 0, %p0;": 1,
    "mov.b32 %r1, 0x3C000000; mov.b32 %r2, 0; setp.gt.f16x2 %p0|%p1, %r1, %r2; selp.u32 %r0, 1, 0, %p1;": 1,
    "add.f32 %r0, 0f7F800000, 0fFF800000;": 0x7FFFFFFF,
    "add.rp.f32 %r0, 1.0, 1e-30;": 0x3F800001,
    "fma.rz.f32 %r0, 1.0, 1.0, -1e-30;": 0x3F7FFFFF,
    "add.sat.f32 %r0, 0f7FC00000, 1.0;": 0,
    "mul.ftz.f32 %r0, 0f80000001, 1e30;": 0x80000000,
    "mul.ftz.f32 %r0, 0f00800000, 0.5;": 0,
    "min.f32 %r0, 0.0, -0.0;": 0x80000000,
    "max.f32 %r0, 0f7FC00000, 1.0;": 0x3F800000,
    "max.NaN.f32 %r0, 1.0, 0f7FC00000;": 0x7FFFFFFF,
    "div.approx.f32 %r0, 1e38, 1e38;": 0,
    "ex2.approx.ftz.f32 %r0, 0fFF800000;": 0,
    "lg2.approx.f32 %r0, 0.0;": 0xFF800000,
    "cvt.rzi.s32.f32 %r0, 1e20;": 0x7FFFFFFF,
    "cvt.rni.u32.f32 %r0, -3.0;": 0,
    "cvt.rni.s32.f32 %r0, 2.5;": 2,
    "cvt.rzi.s32.f32 %r0, 0f7FC00000;": 0,
    "cvt.rz.f32.u32 %r0, -1;": 0x4F7FFFFF,
    "cvt.sat.s8.s32 %r0, -999;": 0xFFFFFF80,
    "mov.b32 %r1, 0x3F801000; cvt.rna.tf32.f32 %r0, %r1;": 0x3F802000,
    "cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f40018000;": 0x3F804002,
    "cvt.rn.relu.bf16x2.f32 %r0, -1.0, 1.0;": 0x3F80,
    # 1.0625^2 is a tie in bf16, which the tiny addend breaks.
    "mov.b32 %r1, 0x3F883F88; mov.b32 %r2, 0x00800000; fma.rn.bf16x2 %r0, %r1, %r1, %r2;": 0x3F913F90,
    "ld.const.s16 %r0, [table+2];": 0xFFFFFFFE,
    "cvta.shared.u64 %d0, tile; st.u32 [%d0+8], 5; bar.sync 0; ld.shared.u32 %r0, [tile+8];": 5,
    "setp.lt.u32 %p0, %t, 3; vote.sync.ballot.b32 %r0, !%p0, -1;": 0xFFFFFFF8,
    "setp.lt.u32 %p0, %t, 3; bar.red.popc.u32 %r0, 0, %p0;": 3,
    "sub.s32 %r1, %t, 5; redux.sync.min.s32 %r0, %r1, -1;": 0xFFFFFFFB,
    "st.shared.u32 [tile], 0; bar.sync 0; red.shared.add.u32 [tile], %t; "
    "bar.sync 0; ld.shared.u32 %r0, [tile];": 496,
}


def results(gpu: Gpu, code: str) -> Array:
    table = ".const .align 2 .s16 table[2] = {1, -2};"
    return gpu.run(kernel(f"mov.pred %p3, 0; {code} {STORE}", table), np.zeros(32, np.uint32))


@pytest.mark.parametrize("code", CONSTANTS)
def test_constant(gpu: Gpu, code: str) -> None:
    assert set(results(gpu, code)) == {CONSTANTS[code]}


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ("bfly.b32 %r0, %t, 5, 31", LANES ^ 5),
        ("idx.b32 %r0, %t, 3, 0x181F", LANES // 8 * 8 + 3),
        ("up.b32 %r0, %t, 2, 0x1000", np.where(LANES % 16 < 2, LANES, LANES - 2)),
        ("down.b32 %r0, %t, 2, 0x101F", np.where(LANES % 16 > 13, LANES, LANES + 2)),
    ],
)
def test_shuffle(gpu: Gpu, operands: str, expected: Array) -> None:
    np.testing.assert_array_equal(results(gpu, f"shfl.sync.{operands}, -1;"), expected)


@pytest.mark.parametrize("form", ["ldmatrix", "ldmatrix.trans", "movmatrix"])
def test_one_matrix(gpu: Gpu, form: str) -> None:
    """Only the first 8 lanes' addresses count: the others name unwritten memory."""
    move = "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;"
    if form != "movmatrix":
        move = f"""st.shared.u32 [%mine], %r0; bar.sync 0; mad.lo.u32 %r1, %t, 16, %shared;
                   {form}.sync.aligned.m8n8.x1.shared.b16 {{%r0}}, [%r1];"""
    matrix = np.arange(64, dtype=np.uint16).reshape(8, 8)
    moved = gpu.run(kernel(f"ld.global.u32 %r0, [%own]; {move} {STORE}"), matrix)
    np.testing.assert_array_equal(moved, matrix if form == "ldmatrix" else matrix.T)


def test_mma_truncates_tf32(gpu: Gpu) -> None:
    code = """mov.b32 %r4, 0x3F801FFF; mov.b32 %r5, 0;
              mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
                {%r0,%r1,%r2,%r3}, {%r4,%r4,%r4,%r4}, {%r4,%r4}, {%r5,%r5,%r5,%r5};"""
    assert set(results(gpu, code).view(np.float32)) == {8.0}


def test_a_short_copy_fills_with_zeros_and_reads_no_further(gpu: Gpu) -> None:
    code = f"""setp.lt.u32 %p0, %t, 16; selp.u32 %r1, 3, 0, %p0; selp.u64 %d0, %own, 0, %p0;
               cp.async.ca.shared.global [%mine], [%d0], 4, %r1; cp.async.wait_all;
               ld.shared.u32 %r0, [%mine]; {STORE}"""
    copied = gpu.run(kernel(code), np.full(32, 0x11223344, np.uint32))
    np.testing.assert_array_equal(copied, np.where(LANES < 16, 0x223344, 0))


def test_lanes_meet_again_whatever_the_layout(gpu: Gpu) -> None:
    """The join comes first in the text, and each lane loops a different number of times."""
    code = """mov.u32 %r1, 0; and.b32 %r2, %t, 1; bra SWITCH;
              JOIN: activemask.b32 %r0; add.u32 %r0, %r0, %r1; bra END;
              ODD: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, %t; @%p0 bra ODD; bra JOIN;
              SWITCH: CASES: .branchtargets JOIN, ODD; brx.idx %r2, CASES;
              END:"""
    np.testing.assert_array_equal(results(gpu, code).view(np.int32), LANES % 2 * LANES - 1)


def test_a_shuffle_awaits_lanes_that_could_have_left(gpu: Gpu) -> None:
    code = """mov.u32 %r1, %t; setp.lt.u32 %p0, %t, 16; @%p0 bra SIDE;
              JOIN: shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; bra END;
              SIDE: add.u32 %r1, %r1, 100; @!%p0 ret; bra JOIN;
              END:"""
    np.testing.assert_array_equal(results(gpu, code), (LANES ^ 16) + LANES // 16 * 100)


def test_integer_pairs(gpu: Gpu, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STAPES_GPU_CAPABILITY", "9.0")
    gpu.call("cuInit", 0)
    code = f"""mov.b32 %r1, 0x0001FFFF; mov.b32 %r2, 0xFFF00002;
               add.s16x2 %r0, %r1, %r2; max.s16x2 %r0, %r0, %r1; {STORE}"""
    assert set(gpu.run(kernel(code).replace("sm_80", "sm_90"), np.zeros(32, np.uint32))) == {0x10001}


def test_tanh_is_only_as_exact_as_promised(gpu: Gpu) -> None:
    inputs = np.linspace(0.1, 3, 32, dtype=np.float32)
    outputs = gpu.run(kernel(f"ld.global.f32 %r0, [%own]; tanh.approx.f32 %r0, %r0; {STORE}"), inputs)
    assert 2**-14 < abs(outputs / np.tanh(inputs) - 1).max() < 2**-11
