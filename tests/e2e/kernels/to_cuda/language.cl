// Where C and OpenCL's vectors differ from C++. Each work-item fills a row.
#define PUT(value) *row++ = (value)
#define PUT4(value) vstore4(convert_long4(value), 0, row), row += 4

typedef struct { char tag; float3 at; short count[3]; } Body;
typedef union { float real; uint bits; uchar4 bytes; } Word;
enum Colour { RED = -2, GREEN, BLUE = 7 };
constant int primes[] = {2, 3, 5, [6] = 17};
constant char greeting[4] = "port";
constant int2 steps[2] = {(int2)(1, 2), (int2)(3)};

int class(int new, private int* this) { return *this += new; }
int2 __attribute__((overloadable)) twice(int2 v) { return v + v; }
int __attribute__((overloadable)) twice(int v) { return 2 * v + 1; }

kernel void language(global const int* in, global const Body* bodies, Body given, float3 by,
                     global long* out) {
  const size_t i = get_global_id(0);
  global long* row = out + 128 * i;
  int v = in[i], template = 3;

  PUT(class(v, &template) + twice(v) + twice((int2)(v, 1)).x);
  PUT(primes[v & 3] + primes[6] + primes[4] + greeting[v & 3] + steps[v & 1].y + GREEN * BLUE);
  PUT(sizeof(v < 1) + 10 * sizeof('a') + 100 * sizeof(float3) + 10000 * sizeof(Body));
  PUT((v << (int)(i + 30)) + ((uint)v >> 33) + ((long)v << (i + 60)));
  PUT((char)v + (uchar)v + (v > 0 ? -1 : 1u) + -(-v) + !v + ~v);
  PUT(bodies[i].tag + bodies[i].at.z + bodies[i].count[2] + given.count[1] + by.z);
  Body body = {.count = {1, v}, .tag = 'x'};
  Word word = {.bits = v};
  PUT(body.tag + body.count[1] + body.count[2] + body.at.y + word.bytes.s1);
  switch (v & 3) {
    int skipped = 9;
    case 0: skipped = 1;
    case 1: skipped = 2; PUT(skipped); break;
    default: goto later;
  }
  int jumped = 5;
  row[0] = jumped;
later:
  row += v & 2 ? 2 : 1;
  for (int k = 0, n = 2; k < n; ++k) { int n = k + v; PUT(n); }

  int4 a = (int4)(v, v + 1, (int2)(7, -v)), b = a.wzyx * 3 - 1;
  PUT4(a > b);
  PUT4((a && b > 0) | (!a & 2));
  PUT4(a < 0 ? b : a.xxyy);
  PUT4(a << b);
  a.xz = b.hi;
  a.odd += b.s10;
  a.lo.yx = a.lo;
  PUT4(a++);
  PUT4(--a % 5);
  uchar4 small = as_uchar4(v);
  PUT4(small * small + (uchar4)(200));
  PUT4(small >> (uchar)9);
  float8 wide = (float8)(convert_float4(a), by, 1.0f) / 2;
  wide.s7 = dot(cross(by, wide.s012), (float3)(1, 2, 4));
  PUT4(wide.even * 4);
  PUT4(wide.odd >= wide.even);
  PUT4((long4)(wide.s7 * 2, any(a < b), all(a == a), as_int(wide.s0)));
  PUT4(shuffle(a, (uint4)(3, 6, 1, 0)) + shuffle2(a, b, as_uint4(b)));
  PUT4(select(a, b, b) + bitselect(a, b, (int4)(0xf0)) + select(1, 2, v));
  PUT4((int4)(vload3(1, in), 0));
  ushort halves[4];
  vstore_half4(wide.lo * 1.37f, 0, (private half*)halves);
  vstore_half_rtz(v * 7.77f, 1, (private half*)halves);
  PUT4(vload4(0, halves));
  PUT4(vload_half4(0, (private half*)halves) * 64);
}
