// Layouts, constants, and atomics in global and shared memory.
struct __align__(16) Body {
  bool fixed;
  float3 at;
  char tag;
  alignas(8) short charge;
  double2 speed;
};
#pragma pack(push, 1)
struct Packed { char tag; int value; };
#pragma pack(pop)

__constant__ float weights[4] = {1, 2, 3};
namespace settings { __constant__ int2 shift; }

__device__ float weigh(float3 at) { return at.x * weights[0] + at.y * weights[1] + at.z * weights[3]; }

__global__ void layouts(bool negate, float3 offset, size_t n, float4 scale, const Body* bodies,
                        const Packed* packed, float* out) {
  const Body body = bodies[threadIdx.x];
  __shared__ float staged[4 * 8];
  reinterpret_cast<float4*>(staged)[threadIdx.x] =
      make_float4(weigh(body.at) + offset.z + settings::shift.y,
                  body.fixed + body.tag + body.charge + n, body.speed.y,
                  scale.w * packed[threadIdx.x].value);
  __syncthreads();
  for (int i = threadIdx.x; i < 32; i += 8) out[i] = negate ? -staged[i] : staged[i];
}

__device__ float atomicMax(float* at, float value) {
  int seen = 0, old;
  do {
    old = seen;
    seen = atomicCAS((int*)at, old, __float_as_int(fmaxf(value, __int_as_float(old))));
  } while (seen != old);
  return __int_as_float(old);
}

__global__ void atomics(const int* in, int* ints, unsigned* counters, float* floats,
                        double* doubles, unsigned long long* longs) {
  __shared__ float partial;
  const int v = in[blockIdx.x * blockDim.x + threadIdx.x];
  if (threadIdx.x == 0) partial = 0;
  __syncthreads();
  atomicAdd(&partial, v);
  atomicAdd(ints, v);
  atomicSub(ints + 1, v);
  atomicMin(ints + 2, v);
  atomicMax(ints + 3, v);
  atomicXor(ints + 4, v);
  atomicInc(counters, 9);
  atomicDec(counters + 1, 9);
  atomicMax(floats + 1, (float)v);
  atomicExch(floats + 2, 1.5f);
  atomicAdd(doubles, v * 0.25);
  atomicAdd(longs, 1ull << 33);
  atomicMax(longs + 1, (unsigned long long)abs(v) << 32);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(floats, partial);
}
