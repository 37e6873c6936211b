// CUTLASS's multistage sm_80 GEMM, D = 2 A B - C, behind kernels with plain parameters.
// They share this file because the headers take most of the time to compile.
#include <cutlass/bfloat16.h>
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/gemm/kernel/default_gemm.h>
#include <cutlass/gemm/threadblock/threadblock_swizzle.h>
#include <cutlass/tfloat32.h>

using namespace cutlass;
using gemm::GemmShape;
using layout::ColumnMajor;
using layout::RowMajor;

constexpr int TILE = 64, STAGES = 3;

template <typename Element, typename LayoutA, typename LayoutB>
__device__ __forceinline__ void multiply(Element *a, Element *b, float *c, float *d, int m, int n, int k) {
  constexpr int PER_ACCESS = 16 / sizeof(Element);
  // Without kZfill, edge tiles multiply unwritten shared memory and discard the result, which is refused
  // here.
  using Gemm = typename gemm::kernel::DefaultGemm<
      Element, LayoutA, PER_ACCESS, Element, LayoutB, PER_ACCESS, float, RowMajor, float,
      arch::OpClassTensorOp, arch::Sm80, GemmShape<TILE, TILE, 4 * PER_ACCESS>,
      GemmShape<32, 32, 4 * PER_ACCESS>, GemmShape<16, 8, 2 * PER_ACCESS>,
      epilogue::thread::LinearCombination<float, 4>, gemm::threadblock::GemmIdentityThreadblockSwizzle<>,
      STAGES, false, arch::OpMultiplyAdd, gemm::SharedMemoryClearOption::kZfill>::GemmKernel;
  extern __shared__ __align__(16) char shared[];
  // These constructors are meant for the host, but are also compiled for the device.
  typename Gemm::Params params({m, n, k}, {(m + TILE - 1) / TILE, (n + TILE - 1) / TILE, 1},
                               {a, LayoutA::packed({m, k})}, {b, LayoutB::packed({k, n})}, {c, RowMajor(n)},
                               {d, RowMajor(n)}, {2.0F, -1.0F});
  Gemm()(params, *reinterpret_cast<typename Gemm::SharedStorage *>(shared));
}

#define KERNEL(Element, A, B)                                                                           \
  extern "C" __global__ void multiply_##Element##_##A##_##B(Element *a, Element *b, float *c, float *d, \
                                                            int m, int n, int k) {                      \
    multiply<Element, A##Major, B##Major>(a, b, c, d, m, n, k);                                         \
  }
#define KERNELS(Element) KERNEL(Element, Row, Column) KERNEL(Element, Column, Row)

KERNELS(bfloat16_t)
KERNELS(tfloat32_t)
KERNELS(half_t)
