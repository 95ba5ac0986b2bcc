// The gravitational acceleration of each of n bodies, with G = 1. A body is x, y, z and mass; an
// acceleration is x, y, z and 0. `softening` is a positive length that bounds the force between
// close bodies. The launch has at least n threads.
//
//   encke run nbody.cu --grid 32 --block 128 --arg n=4096 --arg softening=0.01 \
//       --arg bodies=@bodies.npy --arg accelerations=like:bodies \
//       --out accelerations=accelerations.npy
#include "grid.cuh"

__global__ void nbody(int n, float softening, const float4* bodies, float4* accelerations) {
  const long long i = thread_index();
  if (i >= n) return;
  const float4 here = bodies[i];
  float4 sum = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
  for (int j = 0; j < n; ++j) {
    const float4 other = bodies[j];
    const float dx = other.x - here.x;
    const float dy = other.y - here.y;
    const float dz = other.z - here.z;
    const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening * softening);
    const float pull = other.w * inverse * inverse * inverse;
    sum.x += dx * pull;
    sum.y += dy * pull;
    sum.z += dz * pull;
  }
  accelerations[i] = sum;
}
