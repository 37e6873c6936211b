"""Drives the stand-in libcuda.so.1 through ctypes."""

import ctypes
import os
import shutil
import subprocess
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve().parents[1]
LIBRARY = BUILD / "tests/gpu/libcuda.so.1"
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
Array = NDArray[Any]


class Error(IntEnum):
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NO_DEVICE = 100
    INVALID_CONTEXT = 201
    NO_BINARY = 209
    INVALID_PTX = 218
    PTX_VERSION = 222
    INVALID_HANDLE = 400
    NOT_READY = 600
    ILLEGAL_ADDRESS = 700
    MISALIGNED = 716
    LAUNCH_FAILED = 719
    CAPTURE_UNSUPPORTED = 900
    CAPTURE_INVALIDATED = 901
    CAPTURE_UNJOINED = 904
    CAPTURE_ISOLATION = 905
    CAPTURE_IMPLICIT = 906
    CAPTURED_EVENT = 907


def find_tool(name: str) -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    return shutil.which(name) or shutil.which(toolkit / "bin" / name)


def kernel(body: str, declarations: str = "", tuning: str = "") -> str:
    """A kernel `k`. %base is its pointer, %t the thread, %b the block, and %own the
    address of the thread's word; %shared and %mine are the same in 4096 shared bytes.
    """
    return f"""{HEADER}{declarations}
.visible .entry k(.param .u64 pointer) {tuning} {{
  .reg .b32 %t, %b, %shared, %mine, %r<16>;
  .reg .b64 %base, %own, %d<4>;
  .reg .b16 %h<4>;
  .reg .pred %p<4>;
  .shared .align 16 .b8 tile[4096];
  ld.param.u64 %base, [pointer];
  mov.u32 %t, %tid.x;
  mov.u32 %b, %ctaid.x;
  mad.wide.u32 %own, %t, 4, %base;
  mov.u32 %shared, tile;
  mad.lo.u32 %mine, %t, 4, %shared;
  {body}
  ret;
}}
"""


class Gpu:
    """The primary context of device 0. Integers are passed as 64 bits."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(str(LIBRARY))
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", 0))
        self.is_open = True

    def close(self) -> None:
        if self.is_open:
            self.call("cuDevicePrimaryCtxRelease_v2", 0)
        self.is_open = False

    def status(self, name: str, *arguments: Any) -> int:
        def convert(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return ctypes.c_void_p(value.ctypes.data)
            return ctypes.c_uint64(value) if isinstance(value, int) else value

        return int(getattr(self.library, name)(*map(convert, arguments)))

    def call(self, name: str, *arguments: Any) -> None:
        assert self.status(name, *arguments) == 0, name

    def create(self, name: str, *arguments: Any) -> int:
        """Calls a function whose first argument is its result."""
        result = np.zeros(1, np.uint64)
        self.call(name, result, *arguments)
        return int(result[0])

    def upload(self, values: Array) -> int:
        address = self.create("cuMemAlloc_v2", values.nbytes)
        self.call("cuMemcpyHtoD_v2", address, values.copy(order="C"), values.nbytes)
        self.call("cuCtxSynchronize")
        return address

    def download(self, address: int, like: Array) -> Array:
        values = np.empty(like.shape, like.dtype)
        self.call("cuMemcpyDtoH_v2", values, address, values.nbytes)
        return values

    def load(self, ptx: str, name: str = "k") -> int:
        module = self.create("cuModuleLoadData", ptx.encode())
        return self.create("cuModuleGetFunction", module, name.encode())

    def load_checked(self, ptx: str) -> int:
        """Also shows, where ptxas is installed, that hand-written PTX is valid."""
        if ptxas := find_tool("ptxas"):
            command = [
                ptxas,
                "-arch=sm_90" if "sm_90" in ptx else "-arch=sm_80",
                "-O0",
                "-o",
                os.devnull,
                "-ias",
                ptx,
            ]
            subprocess.run(command, check=True)
        return self.load(ptx)

    def launch(
        self,
        function: int,
        *arguments: int,
        grid: tuple[int, int] = (1, 1),
        threads: int = 32,
        shared: int = 0,
        stream: int = 0,
    ) -> int:
        values = np.array(arguments, np.uint64)
        pointers = values.ctypes.data + 8 * np.arange(len(values), dtype=np.uint64)
        shape = (*grid, 1, threads, 1, 1)
        return self.status("cuLaunchKernel", function, *shape, shared, stream, pointers, None)

    def run(self, ptx: str, values: Array, threads: int = 32, blocks: int = 1) -> Array:
        """What a hand-written kernel makes of `values`."""
        address, function = self.upload(values), self.load_checked(ptx)
        assert self.launch(function, address, grid=(blocks, 1), threads=threads) == 0
        return self.download(address, values)
