"""Each fault is caught, at its line and thread; its corrected twin runs."""

import numpy as np
import pytest
from stand_in import Error, Gpu, kernel

FIRST_LANE = "setp.eq.u32 %p0, %t, 0;"
FIRST_WARP = "setp.lt.u32 %p0, %t, 32;"
HALF_WARP = "setp.lt.u32 %p0, %t, 16;"
FILL = "st.shared.u32 [%mine], %t;"
COPY = "cp.async.ca.shared.global [%mine], [%own], 4;"
COMMIT = "cp.async.commit_group;"
READ_MINE = "ld.shared.u32 %r0, [%mine];"
OTHER_WARP = "xor.b32 %r1, %mine, 128;"
OTHER_LANE = "xor.b32 %r1, %mine, 4;"
ROWS = "mad.lo.u32 %r1, %t, 16, %shared;"
FILL_ROWS = ROWS + "st.shared.v4.u32 [%r1], {%t, %t, %t, %t};"
LOAD_MATRICES = "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1];"
MMA = "mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {%r0,%r1,%r2,%r3}, {%t,%t}, {%t}, {%b,%b,%b,%b};"
ONE_BLOCK = "setp.ne.u32 %p3, %b, 0; @%p3 ret;"

# Code in which `?` is replaced by what is wrong or by what is right, and the message. The fault is on the
# last line. Two blocks of 64 threads run, with 256 written bytes at %base and then 256 unwritten ones.
CASES = {
    "past the end": (
        "ld.global.u32 %r0, [%base+?];",
        "512",
        "252",
        "thread (0, 0, 0): out of bounds: 4 bytes at offset 512 of 512",
    ),
    "before the start": ("ld.u8 %r0, [%own+?];", "-1", "0", "out of bounds: 1 bytes at offset -1"),
    "last thread": (
        ONE_BLOCK + "st.global.u32 [%own+?], %t;",
        "260",
        "256",
        "thread (63, 0, 0): out of bounds",
    ),
    "truncated pointer": (
        "and.b64 %d0, %own, ?; ld.global.u8 %r0, [%d0];",
        "0xFFFFFFFF",
        "-1",
        "in no allocation",
    ),
    "past shared": ("st.shared.u32 [%mine+?], %t;", "3844", "3840", "offset 4096 of 4096 bytes of shared"),
    "past local": (
        ".local .align 4 .b8 frame[8]; st.local.u32 [frame+?], %t;",
        "8",
        "4",
        "of 8 bytes of local",
    ),
    "misaligned vector": (
        "ld.global.v4.u32 {%r0,%r1,%r2,%r3}, [%base+?];",
        "8",
        "16",
        "misaligned: 16 bytes",
    ),
    "misaligned shared": ("st.shared.u16 [%mine+?], %t;", "1", "2", "misaligned: 2 bytes"),
    "misaligned copy": ("cp.async.ca.shared.global [%mine], [%base+?], 4;", "2", "4", "misaligned"),
    "unwritten global": (
        "ld.global.u8 %r0, [%base+?];",
        "256",
        "255",
        "uninitialised read, at offset 256 of global",
    ),
    "one unwritten byte": (
        "st.shared.u16 [%mine], %t; st.shared.u8 [%mine+2], %t; ?\n" + READ_MINE,
        "",
        "st.shared.u8 [%mine+3], %t;",
        "uninitialised read, at offset 3 of shared",
    ),
    "last block's shared": (
        "setp.le.u32 %p0, %b, ?; @%p0 " + FILL + READ_MINE,
        "0",
        "1",
        "block (1, 0, 0), thread (0, 0, 0): uninitialised",
    ),
    "unwritten register": (
        "? add.u32 %r1, %r0, 1;\nst.shared.u32 [%mine], %r1;",
        "",
        "mov.u32 %r0, 1;",
        "a stored value derives from an uninitialised",
    ),
    "selected register": (
        FIRST_LANE + "@%p0 mov.u32 %r0, 1; selp.u32 %r1, ?, %p0;\nst.shared.u32 [%mine], %r1;",
        "0, %r0",
        "%r0, 0",
        "thread (1, 0, 0): a stored value derives",
    ),
    "unwritten guard": (
        "setp.gt.u32 %p0, %t, 99; ?.pred %p2, %p0, %p1;\n@%p2 ret;",
        "or",
        "and",
        "a guard derives",
    ),
    "unwritten local": (
        ".local .align 4 .b8 frame[8]; st.local.u32 [frame], %t;"
        "ld.local.u32 %r0, [frame+?];\nst.shared.u32 [%mine], %r0;",
        "4",
        "0",
        "a stored value derives",
    ),
    "read after write": (
        FILL + OTHER_WARP + FIRST_WARP + "?\n@!%p0 ld.shared.u32 %r0, [%r1];",
        "",
        "bar.sync 0;",
        "thread (32, 0, 0): race with a write by another warp",
    ),
    "one late word of a vector": (
        FILL + "bar.sync 0; setp.eq.u32 %p0, %t, 3; @%p0 st.shared.u32 [%mine], 9; ?\n"
        "ld.shared.v4.u32 {%r0,%r1,%r2,%r3}, [tile];",
        "",
        "bar.sync 0;",
        "race with a write by another lane of the warp, at offset 12",
    ),
    "write after read": (
        FILL + "bar.sync 0; ld.shared.u32 %r0, [tile+252]; ?\nst.shared.u32 [%mine], 99;",
        "",
        "bar.sync 0;",
        "thread (63, 0, 0): race with a read by another warp",
    ),
    "write after write": (
        "and.b32 %r1, %mine, -129; st.shared.u32 [%r1], ?;",
        "%t",
        "7",
        "race with a write by another warp",
    ),
    "between lanes": (
        FILL + OTHER_LANE + "?\nld.shared.u32 %r0, [%r1];",
        "",
        "bar.warp.sync -1;",
        "race with a write by another lane",
    ),
    "after a broadcast": (
        FILL
        + "bar.sync 0;"
        + FIRST_WARP
        + "@%p0 ld.shared.u32 %r0, [tile];"
        + FIRST_LANE
        + "?\n@%p0 st.shared.u32 [tile], 9;",
        "",
        "bar.warp.sync -1;",
        "race with a read by another lane",
    ),
    "blocks write": (
        "cvt.u64.u32 %d0, ?; add.u64 %d0, %d0, %own; st.global.u8 [%d0], %b;",
        "0",
        "%b",
        "block (1, 0, 0), thread (0, 0, 0): race with a write by another block",
    ),
    "block overwrites": (
        "ld.global.u32 %r0, [%own]; bar.sync 0; setp.eq.u32 %p0, %b, 1;\n@%p0 st.global.u32 [%own+?], 9;",
        "0",
        "256",
        "race with a read by another block",
    ),
    "warps in global": (
        ONE_BLOCK + "st.global.u32 [%own], 9; ?" + FIRST_WARP + "\n@!%p0 ld.global.u32 %r0, [%base];",
        "",
        "bar.sync 0;",
        "race with a write by another warp, at offset 0 of global",
    ),
    "stale cache": (
        ONE_BLOCK + "st.global.u32 [%own], 9;\nld.global? %r0, [%own];",
        ".nc.u32",
        ".u32",
        "ld.global.nc of what this launch wrote",
    ),
    "half a warp at a barrier": (
        HALF_WARP + "? bar.sync 0;",
        "@%p0",
        "",
        "divergent barrier: lanes 0xffff0000",
    ),
    "exit before a barrier": (
        FIRST_WARP + "?\nbar.sync 0;",
        "@%p0 ret;",
        "",
        "divergent barrier: warp 0 has exited",
    ),
    "two barriers": (
        FIRST_WARP + "? bar.sync 0; ret; OTHER:\nbar.sync 0;",
        "@%p0 bra OTHER;",
        "",
        "divergent barrier: warp 1 waits at line",
    ),
    "shuffle of a half": (
        HALF_WARP + "@!%p0 ret;\nshfl.sync.bfly.b32 %r0, %t, 1, 31, ?;",
        "-1",
        "0xFFFF",
        "missing lanes: lanes 0xffff0000",
    ),
    "outside the mask": (
        "vote.sync.ballot.b32 %r0, 1, ?;",
        "0xFFFF",
        "-1",
        "thread (16, 0, 0): the thread is not in its member mask",
    ),
    "shuffle from outside": (
        HALF_WARP + "@!%p0 ret; shfl.sync.bfly.b32 %r0, %t, ?, 31, 0xFFFF;\nst.shared.u32 [%mine], %r0;",
        "16",
        "8",
        "a stored value derives",
    ),
    "mma of a half": (
        "setp.lt.u32 %p0, %t, ?; @%p0 bra END;\n" + MMA + "END:",
        "16",
        "32",
        "missing lanes: lanes 0x0000ffff",
    ),
    "matrix too early": (
        FILL_ROWS + "?\n" + LOAD_MATRICES,
        "",
        "bar.warp.sync -1;",
        "race with a write by another lane",
    ),
    "copy not awaited": (
        COPY + COMMIT + "bar.sync 0; ?\n" + READ_MINE,
        "",
        "cp.async.wait_group 0;",
        "before the wait for a cp.async",
    ),
    "copy not committed": (
        COPY + "cp.async.?;\n" + READ_MINE,
        "wait_group 0",
        "wait_all",
        "before the wait for a cp.async",
    ),
    "too few groups": (
        COPY + COMMIT + COMMIT + "cp.async.wait_group ?;\n" + READ_MINE,
        "2",
        "1",
        "before the wait for a cp.async",
    ),
    "barrier before the wait": (
        COPY + "bar.sync 0; cp.async.wait_all; ?" + OTHER_LANE + "\nld.shared.u32 %r0, [%r1];",
        "",
        "bar.sync 0;",
        "race with a write by another lane",
    ),
    "copy too long": (
        "mov.u32 %r0, ?; cp.async.ca.shared.global [%mine], [%own], 4, %r0;",
        "5",
        "4",
        "src-size 5 exceeds cp-size 4",
    ),
    "float atomic": ("red.global.add.? [%base], %t;", "f32", "u32", "a floating-point atomic"),
    "read among atomics": (
        "red.global.add.u32 [%base], 1;\nld.global.u32 %r0, [%base+?];",
        "0",
        "4",
        "race with a write",
    ),
    "trap": ("?", "trap;", "", "the kernel trapped"),
}


def start(gpu: Gpu, ptx: str) -> None:
    address = gpu.create("cuMemAlloc_v2", 512)
    gpu.call("cuMemsetD8_v2", address, 0, 256)
    assert gpu.launch(gpu.load_checked(ptx), address, grid=(2, 1), threads=64) == 0


@pytest.mark.parametrize("name", CASES)
def test_fault(gpu: Gpu, capfd: pytest.CaptureFixture[str], name: str) -> None:
    code, wrong, right, message = CASES[name]
    start(gpu, kernel(code.replace("?", right)))
    gpu.call("cuCtxSynchronize")
    ptx = kernel(code.replace("?", wrong))
    start(gpu, ptx)
    status = gpu.status("cuCtxSynchronize")
    said = capfd.readouterr().err
    assert message in said
    assert f"kernel k, PTX line {len(ptx.splitlines()) - 2} (" in said
    error = Error.ILLEGAL_ADDRESS if "out of bounds" in said else Error.LAUNCH_FAILED
    assert status == (Error.MISALIGNED if "misaligned" in said else error)
    assert gpu.status("cuMemAlloc_v2", np.zeros(1), 4) == status


def test_use_after_free(gpu: Gpu, capfd: pytest.CaptureFixture[str]) -> None:
    address = gpu.upload(np.zeros(32))
    gpu.call("cuMemFree_v2", address)
    assert gpu.launch(gpu.load_checked(kernel("st.global.u32 [%own], %t;")), address) == 0
    assert gpu.status("cuCtxSynchronize") == Error.ILLEGAL_ADDRESS
    assert "a freed allocation" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("frob.u32 %r0, %t;", "unknown instruction 'frob.u32'"),
        ("add.fast.u32 %r0, %t, %t;", "unknown instruction"),
        ("add.ftz.u32 %r0, %t, %t;", "unknown instruction"),
        ("add.rn.rz.f32 %r0, %t, %t;", "unknown instruction"),
        ("ld.global.acquire.gpu.u32 %r0, [%own];", "unknown instruction"),
        ("cvt.s32.f32 %r0, %t;", "unknown instruction"),
        (MMA.replace("row.col", "col.row"), "unknown instruction"),
        ("add.u32 %r0, %t;", "expected ','"),
        ("add.u32 %r0, %t, %own;", "'%own' is not a 32-bit register"),
        ("mov.u32 %r0, %clock;", "unknown name '%clock'"),
        ("bra NOWHERE;", "unknown label 'NOWHERE'"),
        ("bar.sync 1, 32;", "barriers of part of a block"),
        ("cp.async.cg.shared.global [%mine], [%own], 8;", "this cp.async cannot copy 8 bytes"),
        (".shared .b8 large[45057]; mov.u32 %r0, large;", "static shared memory exceeds"),
    ],
)
def test_refused_at_load(gpu: Gpu, capfd: pytest.CaptureFixture[str], code: str, message: str) -> None:
    ptx = kernel(code)
    assert gpu.status("cuModuleLoadData", np.zeros(1), ptx.encode()) == Error.INVALID_PTX
    assert f"PTX line {len(ptx.splitlines()) - 2}: {message}" in capfd.readouterr().err


def test_a_module_cut_short_is_refused(gpu: Gpu) -> None:
    ptx = kernel(COPY + MMA + "/* A comment. */ mov.b32 {%h0, %h1}, 0f3F800000;").encode()
    for length in range(ptx.index(b".entry") + 1, ptx.rindex(b"}")):
        assert gpu.status("cuModuleLoadData", np.zeros(1), ptx[:length]) == Error.INVALID_PTX


def test_the_shadow_state_survives_a_rewound_clock(gpu: Gpu, capfd: pytest.CaptureFixture[str]) -> None:
    """Each warp barrier is a tick, and the clock is set back after 2^25 of them."""
    ticks = f"""st.global.u32 [%own], %t; mov.u32 %r0, 0;
                AGAIN: {"bar.warp.sync -1;" * 256} add.u32 %r0, %r0, 256;
                setp.lt.u32 %p0, %r0, {2**25}; @%p0 bra AGAIN;"""
    address = gpu.create("cuMemAlloc_v2", 256)
    for code in (ticks, "ld.global.u32 %r0, [%own+4];"):
        assert gpu.launch(gpu.load_checked(kernel(code)), address) == 0
    assert gpu.status("cuCtxSynchronize") == Error.LAUNCH_FAILED
    assert "thread (31, 0, 0): uninitialised read" in capfd.readouterr().err
