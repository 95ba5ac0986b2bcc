"""Seeded CUDA kernels whose warps and tiles go their own ways, and a reference that runs them.

Each step is written twice, in CUDA and in Python. The reference has nothing in common with a port:
every thread is a generator that runs until it must wait, as on a GPU with independent scheduling.
"""

import random
import textwrap

BLOCK, THREADS, BLOCKS = "16,2,3", 96, 3
WORD = 2**32 - 1
KERNEL = """
__device__ unsigned total(unsigned mask, unsigned v, int width) {
  if (width == 8) return v + __shfl_xor_sync(mask, v, 5);
  for (int step = width / 2; step > 0; step /= 2) v += __shfl_xor_sync(mask, v, step);
  return v;
}
__global__ void k(unsigned* x) {
  __shared__ unsigned s[96];
  volatile unsigned* in_step = s;
  const unsigned t = (threadIdx.z * 2 + threadIdx.y) * 16 + threadIdx.x, i = blockIdx.x * 96 + t;
  const unsigned m32 = ~0u, m16 = 0xffffu << (t & 16), m8 = 0xffu << (t & 24);
  unsigned v = x[i];
BODY
  x[i] = v;
}
"""
REFERENCE = """
def total(t, v, width):
    if width == 8:
        return v + (yield width, v)[t % 8 ^ 5]
    return sum((yield width, v))

def thread(t, i, x, s):
    v = x[i]
BODY
    x[i] = v & WORD
    yield from ()
"""

# `yield W, value` waits for the W threads of the tile, and gives all their values. In both
# languages W is the width of the tile that is known to be together, and M is its mask.
STEPS = [
    ("v = v * 3 + t;", "v = v * 3 + t"),
    ("if (v & 2) v += 7; else v ^= t;", "v = v + 7 if v & 2 else v ^ t"),
    ("for (int j = 0; j < t % 3; ++j) v += v >> 5;", "for j in range(t % 3): v += (v & WORD) >> 5"),
    ("v += __shfl_sync(M, v, v >> 3, W);", "v += (yield W, v)[(v >> 3) % W]"),
    ("v ^= __shfl_up_sync(M, v + 1, 3, W);", "v ^= (yield W, v + 1)[t % W - 3 * (t % W >= 3)]"),
    ("v += __shfl_down_sync(M, v, 5, W);", "v += (yield W, v)[t % W + 5 * (t % W + 5 < W)]"),
    (
        "v = max(v, __shfl_xor_sync(M, v, 6)) + __shfl_xor_sync(M, t, 1);",
        "v = max(v, (yield W, v)[t % W ^ 6]) + (t ^ 1)",
    ),
    (
        "v += __shfl_sync(M, v * 0x100000001ull, 2, W) >> 20;",
        "v += (yield W, v * 0x100000001)[2] >> 20",
    ),
    (
        "v += __ballot_sync(M, v & 4);",
        "v += sum(b << n for n, b in enumerate((yield W, v >> 2 & 1), t % 32 & -W))",
    ),
    (
        "v += 5 * __any_sync(M, v % 7 == 0) + __all_sync(M, v % 9);",
        "v += 5 * any((yield W, v % 7 == 0)) + all((yield W, v % 9))",
    ),
    ("v += total(M, v, W);", "v += yield from total(t, v, W)"),
    ("v += t & W ? total(M, v, W) : 9;", "v += (yield from total(t, v, W)) if t & W else 9"),
    (
        "v += (t & W) && __any_sync(M, v % 11 == 0);",
        "v += bool(t & W) and any((yield W, v % 11 == 0))",
    ),
    ("v -= __reduce_min_sync(M, v);", "v -= min((yield W, v))"),
    (
        "s[t] = v; __syncwarp(M); v += s[t ^ 3]; __syncwarp(M);",
        "s[t] = v; yield W, 0; v += s[t ^ 3]; yield W, 0",
    ),
    (
        "in_step[t] = v; in_step[t] += in_step[t ^ 4]; v = in_step[t ^ 1];",
        "all_of = yield W, v; v = all_of[t % W ^ 1] + all_of[t % W ^ 5]",
    ),
]
OF_BLOCK = [
    ("if (t / 32 == 1) { x[i] = ~v; return; }", "if t // 32 == 1: x[i] = ~v & WORD; return"),
    (
        "__syncthreads(); s[t] = v; __syncthreads(); v += s[t ^ 8]; __syncthreads();",
        "v += (yield 96, v)[t ^ 8]",
    ),
    ("v += 2 * __syncthreads_count(v & 1);", "v += 2 * sum(b or 0 for b in (yield 96, v & 1))"),
]
# Each holds for a whole tile of the width N, or for none of it.
CONDITIONS = [
    ("t / N % 2", "t // N % 2"),
    ("t / N % 3 == 1", "t // N % 3 == 1"),
    ("__shfl_sync(M, v, 1, N) & 8", "(yield W, v)[t % W & -N | 1] & 8"),
]
# A and B are bodies for tiles of the width N, U is a condition, and C a counter.
NESTS = [
    ("if (U) { A }", "if U:\n A"),
    ("if (U) { A } else { B }", "if U:\n A\nelse:\n B"),
    ("for (int C = 0; C < t / N % 3; ++C) { A }", "for C in range(t // N % 3):\n A"),
    ("for (int C = 4; C > 0; C >>= 1) { A }", "for C in range(3):\n A"),
    (
        "for (int C = 0; C < 3; ++C) { A if (C == t / N % 4) break; B }",
        "for C in range(3):\n A\n if C == t // N % 4: break\n B",
    ),
    (
        "{ int C = 0; do { A if ((C + t / N) % 2) continue; B } while (++C < 2); }",
        "for C in range(2):\n A\n if (C + t // N) % 2: continue\n B",
    ),
]


def _filled(pair, **values):
    return tuple("".join(str(values.get(letter, letter)) for letter in text) for text in pair)


def _block(dice, width, depth):
    cuda, python = [], []
    for _ in range(dice.randint(1, 2) if depth else 4):
        names = {"W": width, "M": f"m{width}"}
        if depth == 2 or dice.random() < 0.5:
            step = dice.choice(STEPS + (2 * OF_BLOCK if depth == 0 else []))
            step = _filled([text.replace("WORD", hex(WORD)) for text in step], **names)
        else:
            narrower = dice.choice([size for size in (8, 16, 32) if size <= width])
            condition = _filled(dice.choice(CONDITIONS), N=narrower, **names)
            bodies = {name: _block(dice, narrower, depth + 1) for name in "AB"}
            step = []
            for side, text in enumerate(dice.choice(NESTS)):
                parts = {name: body[side].replace("\n", "\n ") for name, body in bodies.items()}
                step += _filled([text], U=condition[side], N=narrower, C=f"c{depth}", **parts)
        cuda.append(step[0])
        python += [step[1], f"v &= {hex(WORD)}"]
    return "\n".join(cuda), "\n".join(python)


def _run(threads):
    """A tile goes on once all its threads that have not ended wait for it."""
    waiting = {}

    def resume(t, given):
        try:
            waiting[t] = threads[t].send(given)
        except StopIteration:
            waiting.pop(t, None)

    for t in range(len(threads)):
        resume(t, None)
    while waiting:
        for t, (width, _) in waiting.items():
            tile = range(t - t % width, t - t % width + width)
            if all(waiting[other][0] == width for other in tile if other in waiting):
                break
        else:
            raise AssertionError("the threads wait for each other")
        given = [waiting[other][1] if other in waiting else None for other in tile]
        for other in [other for other in tile if other in waiting]:
            resume(other, given)


def case(seed):
    """Returns a source, its input and its output."""
    dice = random.Random(seed)
    cuda, python = _block(dice, 32, 0)
    names = {"WORD": WORD}
    exec(REFERENCE.replace("BODY", textwrap.indent(python, "    ")), names)
    given = [dice.getrandbits(32) for _ in range(BLOCKS * THREADS)]
    x = list(given)
    for first in range(0, len(x), THREADS):
        shared = [None] * THREADS
        _run([names["thread"](t, first + t, x, shared) for t in range(THREADS)])
    return KERNEL.replace("BODY", cuda), given, x
