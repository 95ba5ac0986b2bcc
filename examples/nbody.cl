// The gravitational acceleration of each of n bodies, with G = 1. A body is x, y, z and mass; an
// acceleration is x, y, z and 0. `softening` is a positive length that bounds the force between
// close bodies. The global size is at least n.
//
//   encke run nbody.cl --global 4096 --arg n=4096 --arg softening=0.01 --arg bodies=@bodies.npy \
//       --arg accelerations=like:bodies --out accelerations=accelerations.npy
__kernel void nbody(int n, float softening, __global const float4* bodies,
                    __global float4* accelerations) {
  const long i = get_global_id(0);
  if (i >= n) return;
  const float3 here = bodies[i].xyz;
  float3 sum = 0.0f;
  for (int j = 0; j < n; ++j) {
    const float4 other = bodies[j];
    const float3 apart = other.xyz - here;
    const float inverse = rsqrt(dot(apart, apart) + softening * softening);
    sum += apart * (other.w * inverse * inverse * inverse);
  }
  accelerations[i] = (float4)(sum, 0.0f);
}
