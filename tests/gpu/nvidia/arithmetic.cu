// One function, compiled for the host and to PTX. The host's compiler and NVIDIA's host versions of the f16
// and bf16 functions say what the instructions must give.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#define BOTH __host__ __device__

// Each result is widened to a double or, if an integer, kept as 64 bits. NaN's bits are not compared.
struct Results {
  uint64_t *next;
  BOTH void integer(uint64_t value) { *next++ = value; }
  BOTH void real(double value) {
    memcpy(next, &value, sizeof value);
    if (value != value) *next = 0x7FF8000000000000;
    next++;
  }
};

template <typename T, typename Unsigned>
BOTH void integers(Results &results, T a, T b) {
  unsigned bits = 8 * sizeof(T), shift = b & (bits - 1);
  Unsigned left = a, right = b;
  results.integer(T(left + right));
  results.integer(T(left - right));
  results.integer(T(1ULL * left * right));
  results.integer(T((__int128)a * b >> bits));
  results.integer(a < b ? a : b);
  results.integer(a > b ? a : b);
  results.integer(a >> shift);
  results.integer(T(left << shift));
  results.integer(T(left << shift | left >> (-shift & (bits - 1))));
  results.integer(T((a & b) ^ (a | ~b) * 3ULL));
  results.integer(T(left << 3) >> 7);
  results.integer(a / 7 + a % 10);
  results.integer(b != 0 && b != T(-1) ? T(Unsigned(a / b) + Unsigned(a % b)) : 0);
  results.real((float)a);
  results.real((double)a);
}

template <typename T>
BOTH void reals(Results &results, T a, T b, T c) {
  for (T value : {a + b, a - b, a * b, a / b, 1 / a, -a, std::fma(a, b, c), std::sqrt(a), std::fabs(a),
                  std::copysign(a, b), std::floor(a), std::ceil(a), std::trunc(a), std::rint(a)})
    results.real(value);
  results.real(std::fmin(a, b) + T(0));  // C leaves the order of the two zeros open.
  results.real(std::fmax(a, b) + T(0));
  results.real((float)a);
  results.integer((a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * !(a > b) + 32 * !(a >= b));
  results.integer(std::fabs(a) < 2e9 ? (int32_t)a : 0);
  results.integer(a > 0 && a < 1e19 ? (uint64_t)a : 0);
}

#define SMALL_FLOATS(name, T, Pair)                                                                        \
  BOTH void name##s(Results &results, float x, float y, int32_t word) {                                    \
    T a = __float2##name##_rn(x), b = __float2##name##_rz(y);                                              \
    Pair pair = __floats2##name##2_rn(x, y), square = __hmul2(pair, pair);                                 \
    for (T value : {a, b, __float2##name##_rd(x), __float2##name##_ru(x), __int2##name##_rn(word), pair.x, \
                    pair.y, square.x, square.y, __hadd(a, b), __hsub(a, b), __hmul(a, b), __hmax(a, b),    \
                    __hadd(__hmin_nan(a, b), T(0.0F)), __hneg(a), __habs(a)})                              \
      results.real(__##name##2float(value));                                                               \
    results.integer(__hlt(a, b) + 2 * __hgeu(a, b));                                                       \
    results.integer(__##name##2int_rz(a));                                                                 \
    results.integer(__##name##2ll_rz(a));                                                                  \
  }
SMALL_FLOATS(half, __half, __half2)
SMALL_FLOATS(bfloat16, __nv_bfloat16, __nv_bfloat162)

constexpr int RESULTS = 200;

BOTH void exact(const uint64_t *words, const double *values, uint64_t *output, int index) {
  Results results = {output + RESULTS * index};
  uint64_t a = words[2 * index], b = words[2 * index + 1];
  double x = values[3 * index], y = values[3 * index + 1], z = values[3 * index + 2];
  integers<int8_t, uint8_t>(results, a, b);
  integers<int16_t, uint16_t>(results, a, b);
  integers<uint16_t, uint16_t>(results, a, b);
  integers<int32_t, uint32_t>(results, a, b);
  integers<uint32_t, uint32_t>(results, a, b);
  integers<int64_t, uint64_t>(results, a, b);
  reals<float>(results, x, y, z);
  reals<double>(results, x, y, z);
  halfs(results, x, y, a);
  bfloat16s(results, x, y, a);
}

extern "C" __global__ void on_device(const uint64_t *words, const double *values, uint64_t *output) {
  exact(words, values, output, blockIdx.x * blockDim.x + threadIdx.x);
}

extern "C" void on_host(const uint64_t *words, const double *values, uint64_t *output, int count) {
  for (int index = 0; index < count; index++) exact(words, values, output, index);
}

// NVIDIA's math library builds these from the approximate instructions, tables and local memory.
extern "C" __global__ void functions(const float *input, float *output) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  float x = input[index];
  output += 6 * index;
  for (float value : {expf(x), logf(fabsf(x)), tanhf(x), sinf(x), rsqrtf(fabsf(x)), powf(fabsf(x), 1.5F)})
    *output++ = value;
}
