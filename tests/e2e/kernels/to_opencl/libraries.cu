// The families of functions that the prelude defines. Each thread fills a row.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/cub.cuh>

namespace cg = cooperative_groups;

template <class T, class... Values>
__device__ void put(T* out, int width, Values... values) {
  const T row[] = {(T)values...};
  for (int i = 0; i < sizeof...(values); ++i) out[threadIdx.x * width + i] = row[i];
}

template <class H, class P>
__global__ void narrow(const float* in, const int* words, float* out, int width) {
  const H a = in[3 * threadIdx.x], b = in[3 * threadIdx.x + 1], c = in[3 * threadIdx.x + 2];
  P pair(a, b);
  pair *= P(c, c);
  H sum = a;
  sum += b;
  put(out, width, sum, a / b, __hfma(a, b, c), pair.y, __hfma2(P(c, a), P(b, c), P(a, b)).y,
      __hmax(a, -b), __hlt(a, b), H(words[threadIdx.x]), (int)a);
}

__global__ void lanes(const unsigned* in, unsigned* out, int width) {
  const unsigned a = in[2 * threadIdx.x], b = in[2 * threadIdx.x + 1];
  put(out, width, __vadd4(a, b), __vaddss2(a, b), __vsubus4(a, b), __vavgs4(a, b), __vabsdiffu2(a, b),
      __vmaxs4(a, b), __vcmpltu4(a, b), __vsetges2(a, b), __vabsss4(a), __vsadu4(a, b),
      __dp2a_hi((int)a, (int)b, 3), __funnelshift_lc(a, b, 40));
}

__global__ void special(const double* in, double* out, int width) {
  const double x = in[threadIdx.x];
  const cuDoubleComplex a = make_cuDoubleComplex(x, 2), q = cuCdiv(cuCmul(a, a), cuConj(a));
  put(out, width, erf(erfinv(x)), erfc(erfcinv(x * 1e-200)) * 1e200, normcdf(normcdfinv(x)),
      cuCreal(q), cuCimag(q), cuCabs(a));
}

struct Running {
  int total;
  __device__ int operator()(int more) { return (total += more) - more; }
};

// For a block of 80 threads, whose last warp is half full.
__global__ void together(const int* in, int* out, int width) {
  using Reduce = cub::BlockReduce<int, 80>;
  using Scan = cub::BlockScan<int, 80>;
  __shared__ union {
    Reduce::TempStorage reduce;
    Scan::TempStorage scan;
  } room;
  __shared__ cub::WarpScan<int, 16>::TempStorage of_warp[5];
  const int t = threadIdx.x, v = in[t];
  const int most = Reduce(room.reduce).Reduce(v, [](int a, int b) { return max(a, b); }, 70);
  __syncthreads();
  int pair[] = {v, 1}, before, total, in_tile;
  Scan(room.scan).ExclusiveSum(v, before, total);
  __syncthreads();
  Running running{1000};
  Scan(room.scan).InclusiveSum(pair, pair, running);
  cub::WarpScan<int, 16>(of_warp[t / 16]).ExclusiveSum(v, in_tile);

  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int of_odd = -1;
  if (t % 2) of_odd = cg::reduce(cg::coalesced_threads(), v, cg::plus<int>());
  put(out, width, t == 0 ? most : 0, before, total, pair[1], in_tile,
      cg::reduce(tile, v, cg::less<int>()), cg::inclusive_scan(tile, v), tile.meta_group_rank(),
      tile.ballot(v % 2), tile.match_any(v % 3), of_odd);
}

__device__ unsigned blocks_done = 1;
__device__ int partial[8];

// The last block to end adds up what all of them found. Its first warp relies on lockstep.
__global__ void last_block_sums(const int* in, int* out) {
  __shared__ int sums[64];
  const int t = threadIdx.x;
  sums[t] = in[blockIdx.x * 64 + t];
  __syncthreads();
  if (t >= 32) return;
  volatile int* tail = sums;
  for (int step = 32; step > 0; step /= 2) tail[t] += tail[t + step];
  if (t > 0) return;
  partial[blockIdx.x] = tail[0];
  __threadfence();
  if (atomicInc(&blocks_done, 100) != gridDim.x) return;
  for (int block = 0; block < gridDim.x; ++block) *out += partial[block];
}
