"""The counts of sectors, wavefronts, operations and launches."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from stand_in import Gpu, kernel

Counted = Callable[[str], Any]
CLEAR = """mad.lo.u32 %r1, %t, 128, %shared; add.u32 %r2, %r1, 128;
           CLEAR: st.shared.u32 [%r1], 0; add.u32 %r1, %r1, 4; setp.lt.u32 %p0, %r1, %r2; @%p0 bra CLEAR;
           bar.sync 0;"""


@pytest.fixture
def counted(gpu: Gpu, report: Callable[[], Any]) -> Counted:
    """The report of one warp's run over 4096 zero bytes."""

    def run(code: str) -> Any:
        gpu.run(kernel(code), np.zeros(1024, np.uint32))
        return report()

    return run


@pytest.mark.parametrize(
    ("stride", "access", "sectors", "used"),
    [
        (4, "ld.global.u32 %r0, [%d0];", 4, 128),
        (4, "ld.global.u32 %r0, [%d0+4];", 5, 128),
        (0, "ld.global.u32 %r0, [%d0];", 1, 4),
        (128, "ld.u16 %r0, [%d0];", 32, 64),
        (16, "st.global.v2.u32 [%d0], {%t, %t};", 16, 256),
        (4, "cp.async.ca.shared.global [%mine], [%d0], 4, 3;", 4, 96),
    ],
)
def test_sectors(counted: Counted, stride: int, access: str, sectors: int, used: int) -> None:
    report = counted(f"mad.wide.u32 %d0, %t, {stride}, %base; {access}")
    kind = "global_store" if access.startswith("st") else "global_load"
    assert (report[f"{kind}_sectors"], report[f"{kind}_bytes"]) == (sectors, used)


@pytest.mark.parametrize(
    ("stride", "access", "wavefronts", "conflicts"),
    [
        (4, "ld.shared.u32 %r0, [%r1];", 1, 0),
        (0, "ld.shared.u32 %r0, [%r1];", 1, 0),
        (2, "ld.shared.u16 %r0, [%r1];", 1, 0),
        (8, "st.shared.u32 [%r1], %t;", 2, 1),
        (128, "ld.shared.u32 %r0, [%r1];", 32, 31),
        (124, "ld.shared.u32 %r0, [%r1];", 1, 0),
        (8, "ld.shared.u64 %d0, [%r1];", 2, 0),
        (16, "ld.shared.v2.u64 {%d0, %d1}, [%r1];", 4, 0),
        (64, "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1];", 8, 6),
        (80, "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1];", 2, 0),
        (32, "cp.async.cg.shared.global [%r1], [%base], 16;", 8, 4),
    ],
)
def test_banks(counted: Counted, stride: int, access: str, wavefronts: int, conflicts: int) -> None:
    code = f"{CLEAR} mad.lo.u32 %r1, %t, {stride}, %shared;\n{access}"
    clearing, line = counted(code)["lines"]
    assert (line["shared_wavefronts"], line["shared_conflicts"]) == (wavefronts, conflicts)
    assert (line["line"], line["opcode"]) == (len(kernel(code).splitlines()) - 2, access.split()[0])
    assert (clearing["in_loop"], clearing["executions"], line["in_loop"]) == (True, 32, False)


def test_operations(counted: Counted) -> None:
    report = counted("""setp.lt.u32 %p0, %t, 10; @%p0 fma.rn.f32 %r0, %t, %t, %t;
        mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
          {%r0,%r1,%r2,%r3}, {%t,%t,%t,%t}, {%t,%t}, {%b,%b,%b,%b};""")
    assert (report["fma_flops"], report["mma_flops"]) == (20, 2 * 16 * 8 * 16)


@pytest.mark.parametrize(("bound", "idle"), [("0", 1), ("-1", 0), ("%b", 0)])
def test_only_a_uniform_exit_makes_a_launch_idle(counted: Counted, bound: str, idle: int) -> None:
    report = counted(f"""ld.global.u32 %r0, [%base]; setp.le.s32 %p0, %r0, {bound}; @%p0 bra END;
                         st.global.u32 [%own+4], %t; END:""")
    assert (report["name"], report["launches"], report["idle_launches"]) == ("k", 1, idle)
