// CUB's block reductions, scan and sort, over up to 160 values a block.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

constexpr int THREADS = 160;

template <typename T, cub::BlockReduceAlgorithm ALGORITHM>
__device__ void sum(const T *input, T *output, int count) {
  using Reduce = cub::BlockReduce<T, THREADS, ALGORITHM>;
  __shared__ typename Reduce::TempStorage storage;
  T total = Reduce(storage).Sum(input[blockIdx.x * THREADS + threadIdx.x], count);
  if (threadIdx.x == 0) output[blockIdx.x] = total;
}

extern "C" __global__ void sum_floats(const float *input, float *output, int count) {
  sum<float, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(input, output, count);
}

extern "C" __global__ void sum_integers(const int *input, int *output, int count) {
  sum<int, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(input, output, count);
}

extern "C" __global__ void sum_by_raking(const long long *input, long long *output, int count) {
  sum<long long, cub::BLOCK_REDUCE_RAKING>(input, output, count);
}

extern "C" __global__ void scan(int *values) {
  using Scan = cub::BlockScan<int, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  int value = values[threadIdx.x];
  Scan(storage).InclusiveSum(value, values[threadIdx.x]);
}

extern "C" __global__ void sort(float *values) {
  using Sort = cub::BlockRadixSort<float, THREADS, 1>;
  __shared__ Sort::TempStorage storage;
  float keys[1] = {values[threadIdx.x]};
  Sort(storage).Sort(keys);
  values[threadIdx.x] = keys[0];
}
