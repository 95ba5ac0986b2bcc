// Adds 1 to each value. MODE chooses how: the first values are right, and the rest are wrong.
#if MODE == 7
#error this one does not build
#endif

kernel void add_one(int n, int rounds, global int* values, global float* halves) {
  const int i = get_global_id(0);
  // 0 is slow, 1 is fast, and 2 is between them. 8 is fastest, but see below.
  const int spins = rounds * (MODE == 0 ? 64 : (MODE == 1 ? 8 : (MODE == 2 ? 24 : 0)));
  volatile int wasted = 0;
  for (int spin = 0; spin < spins; ++spin) ++wasted;
  while (MODE == 6) ++wasted;
  if (MODE == 5) values[(long)i << 30] = 0;
  // 8 is right for an even n, and crashes on a negative value.
  if (MODE == 8 && values[i] < 0) values[(long)(i + 1) << 30] = 0;
  values[i] += MODE == 3 && i == n - 1 ? 2 : (MODE == 8 ? 1 + n % 2 : 1);
  // 9 is as fast, and is wrong for a negative value.
  if (MODE == 9) values[i] = abs(values[i]);
  halves[i] = 0.5f * i * (MODE == 4 ? 1.01f : (MODE == 1 ? 1.000001f : 1));
}
