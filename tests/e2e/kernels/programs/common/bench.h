/* What the programs of a benchmark suite share: timers, checks and the type of their data. */
#ifndef BENCH_H
#define BENCH_H

#include <stdint.h>
#include <string.h>
#include <time.h>
#if defined(__linux__) && defined(__GNUC__)
#include <unistd.h>
#elif defined(_WIN32)
#include <windows.h>
#else
#error unknown system
#endif

#ifdef __NVCC__
#define BOTH __host__ __device__
#else
#define BOTH
#endif

#ifndef DATA_TYPE
#define DATA_TYPE float
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  struct timespec began;
  FILE* log;
} stopwatch;

typedef struct cell_tag {
  DATA_TYPE heat;
  uint8_t kind;
} cell;

enum cell_kind { AIR, WALL = 4 };

extern double seconds(stopwatch* watch);

#ifdef __cplusplus
}
#endif

BOTH inline DATA_TYPE blend(DATA_TYPE a, DATA_TYPE b) { return (a + b) / 2; }

float difference(double a, double b) { return 100 * fabs(a - b) / (fabs(a) + drand48()); }

#endif
