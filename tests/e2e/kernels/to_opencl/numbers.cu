// Where a GPU's arithmetic is not OpenCL's. Each thread fills one row of `out`.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

__global__ void integers(int width, const float* reals, const int* words, long long* out) {
  const float x = reals[threadIdx.x];
  const int a = words[threadIdx.x], b = words[blockDim.x - 1 - threadIdx.x];
  const unsigned u = a, count = threadIdx.x * 3;
  int added = 1, shifted = a;
  added += x;
  shifted <<= count;
  const long long results[] = {
      (int)x, (unsigned)x, (long long)x, (unsigned char)x, (int)(double)x, added,
      __float2int_rn(x), __float2int_rd(x), __float2uint_ru(x), (bool)x,
      u << count, u >> count, a >> count, shifted, (long long)(1ull << count),
      u * u + 7u, min(a, 5u), max(a, b), abs(a / 2) - (1 << 30), (long long)a * b,
      __clz(a), __clzll(u), __ffs(a), __popc(a), __brev(a), __byte_perm(a, b, 0x5140),
      __mul24(a, b), __umul24(a, b), __mulhi(a, b), __umulhi(a, b), __sad(a, b, 1),
      __funnelshift_l(a, b, count), __dp4a(a, b, 1), __float_as_int(x),
      (long long)__int2float_rz(a), __half_as_ushort(__float2half(a / 16384.0f)),
      __float_as_uint(__bfloat162float(__float2bfloat16((float)a)))};
  memcpy(out + threadIdx.x * width, results, sizeof(results));
}

// Nothing here needs doubles.
__global__ void singles(int width, const float* in, const half* halves, float* out) {
  constexpr double kThird = 1.0 / 3;
  const float x = in[threadIdx.x], tenth = 0.1;
  float sine, cosine, whole;
  int exponent;
  sincosf(x, &sine, &cosine);
  half h = halves[threadIdx.x];
  h *= h + half(0.5f);
  const float results[] = {
      sqrt(x), rsqrtf(x), pow(x, 3), powf(x, 0.5), expf(x), __expf(x), __logf(x), __powf(x, 2),
      std::tanh(x), erff(x), normcdff(-3 * x), atan2f(x, 2), fmaf(x, x, 1), fminf(x, NAN), max(x, 1.f),
      abs(-x), __saturatef(x), __fdividef(1, x), __fadd_rn(__fmul_rn(x, x), -1), sine, cosine,
      frexpf(x, &exponent), (float)exponent, modff(x, &whole), whole, rintf(x), norm3df(x, 1, 2),
      x * (float)M_PI * float(kThird) * tenth, (float)(isinf(x / 0) + isnan(x)), h};
  for (int i = 0; i < width; ++i) out[threadIdx.x * width + i] = results[i];
}

__global__ void doubles(int width, const float* in, double* out) {
  const float x = in[threadIdx.x];
  double* row = out + threadIdx.x * width;
  row[0] = x * 0.1;
  row[1] = sqrt((double)x);
  row[2] = sqrt(x);
  row[3] = min(x, 1.1);
  row[4] = pow(1.1, (int)threadIdx.x);
  row[5] = normcdf(-8.0 * x);
}
