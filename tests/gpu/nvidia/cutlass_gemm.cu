// CUTLASS's multistage sm_80 GEMM, D = 2 A B - C, behind a kernel with plain parameters.
// ELEMENT, LAYOUT_A and LAYOUT_B are given on the command line.
#include <cutlass/bfloat16.h>
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/gemm/kernel/default_gemm.h>
#include <cutlass/gemm/threadblock/threadblock_swizzle.h>
#include <cutlass/tfloat32.h>

using namespace cutlass;
using gemm::GemmShape;
using layout::ColumnMajor;
using layout::RowMajor;

constexpr int TILE = 64, STAGES = 3, PER_ACCESS = 16 / sizeof(ELEMENT);
// Without kZfill, edge tiles multiply unwritten shared memory and discard the result, which is refused here.
using Gemm =
    gemm::kernel::DefaultGemm<ELEMENT, LAYOUT_A, PER_ACCESS, ELEMENT, LAYOUT_B, PER_ACCESS, float, RowMajor,
                              float, arch::OpClassTensorOp, arch::Sm80, GemmShape<TILE, TILE, 4 * PER_ACCESS>,
                              GemmShape<32, 32, 4 * PER_ACCESS>, GemmShape<16, 8, 2 * PER_ACCESS>,
                              epilogue::thread::LinearCombination<float, 4>,
                              gemm::threadblock::GemmIdentityThreadblockSwizzle<>, STAGES, false,
                              arch::OpMultiplyAdd, gemm::SharedMemoryClearOption::kZfill>::GemmKernel;

extern "C" __global__ void multiply(ELEMENT *a, ELEMENT *b, float *c, float *d, int m, int n, int k) {
  extern __shared__ __align__(16) char shared[];
  // These constructors are meant for the host, but are also compiled for the device.
  Gemm::Params params({m, n, k}, {(m + TILE - 1) / TILE, (n + TILE - 1) / TILE, 1},
                      {a, LAYOUT_A::packed({m, k})}, {b, LAYOUT_B::packed({k, n})}, {c, RowMajor(n)},
                      {d, RowMajor(n)}, {2.0F, -1.0F});
  Gemm()(params, *reinterpret_cast<Gemm::SharedStorage *>(shared));
}
