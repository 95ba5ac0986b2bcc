// A stub for sys/types.h. cuda.cuh has ushort and uint.
typedef unsigned long ulong;
typedef long ssize_t;
