"""Seeded OpenCL kernels with barriers in loops, branches and helpers, and without races.

Each is `k(global uint* x, int n)`, for groups of GROUP work-items and n = ROUNDS.
"""

import random

GROUP, ROUNDS = 16, 3
KERNEL = """
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
LINKAGE uint total(local uint* terms, uint v) {
  const int t = get_local_id(0);
  SYNC;
  terms[t] = v;
  for (int step = get_local_size(0) / 2; step > 0; step >>= 1) {
    SYNC;
    if (t < step) terms[t] += terms[t + step];
  }
  SYNC;
  const uint all = terms[0];
  SYNC;
  return all;
}
LINKAGE uint neighbour(local uint* from) { return from[(get_local_id(0) + 5) % 16]; }
kernel void k(global uint* x, int n) {
  local uint tile[16], pair[2], single;
  const int t = get_local_id(0), i = get_global_id(0);
  uint v = x[i], w = 0, own[4] = {1, 2, 3, 4};
BODY
  x[i] = v + w + own[t % 4];
}
"""
LINKAGES = ["", "static", "static inline", "static __attribute__((noinline))"]
PRIVATE = [
    "v = v * 3 + t;",
    "w += v >> 3;",
    "if (t % 3 == 0) v += get_num_groups(0);",
    "if (t % 3 == 0) w ^= v; else v += 7;",
    "if (t == 0) x[i] = v; else w += 1;",
    "if (v & 4) w += x[i];",
    "for (int j = 0; j < t % 4; ++j) v = v * 5 + j;",
    "for (int j = 0; j < n; ++j) w += v ^ j;",
    "for (int j = 0; j < 4; ++j) v += own[j] * w;",
    "if (n > 1) v ^= 85; else w += t;",
    "own[v % 4] += w + 1;",
    "v += i % n;",
]
RELATED = [
    "if (t < n) v += x[i];",
    "if ((uint)t >= (uint)n) w ^= x[i]; else v += 3;",
    "if (t > 2 && t % 3 == 0) x[i] = w;",
    "for (int j = t; j < n; j += 2) v = v * v + x[i];",
    "for (int j = 0; j < n; ++j) if (t % 3 == 0) v += x[i];",
    "for (int j = 0; j < n; ++j) { if (j == t) break; w += x[i]; }",
    "switch (t % 4) { case 0: v += x[i]; case 1: w += 2; break; default: x[i] = v; }",
]
# Nothing comes before the first test of these loops.
BARE = [
    "while (own[0] % 4) v = v * 5 + own[0]++;",
    "do w += own[1]; while (++own[1] % 4);",
    "for (; own[2] % 4; ++own[2]) v ^= own[2] << 4;",
    "if (t % 3) own[t % 3] += t;",
    "if (v & 1) own[0] += t;",
]
IN_LOOP = ["if (t < c) v += x[i];", "if (t == c) x[i] = v;", "for (int j = 0; j < c; ++j) w += v;"]
ARRAYS = [
    "SYNC;",
    "tile[t] = v; SYNC; v += tile[15 - t]; SYNC;",
    "tile[t] = v; SYNC; if (t < 8) w += tile[t + 8]; SYNC;",
    "SYNC; tile[t] = w; SYNC; for (int j = 0; j < 16; ++j) v += tile[j] * j; SYNC;",
    "x[i] = v; barrier(CLK_GLOBAL_MEM_FENCE); v += x[i ^ 1]; barrier(CLK_GLOBAL_MEM_FENCE);",
    "tile[t] = v; for (int s = 8; s > 0; s /= 2) { SYNC; if (t < s) tile[t] += tile[t + s]; }"
    " SYNC; w += tile[0]; SYNC;",
    "tile[t] = v; SYNC; for (int s = 1; s < get_local_size(0); s *= 2) {"
    " const uint left = t >= s ? tile[t - s] : 0; SYNC; tile[t] += left; SYNC; } v = tile[t];",
]
SCALARS = [
    "if (t == 15) single = v; SYNC; w += single; SYNC;",
    "if (t == 0) single = 0; SYNC; atomic_add(&single, v); SYNC; v ^= single; SYNC;",
    "if (t == 3) pair[1] = v; SYNC; v += pair[1]; SYNC;",
    "if (t == 0) tile[0] = w; SYNC; v += tile[0]; SYNC;",
]
HELPERS = ["v += total(tile, v);", "tile[t] = v; SYNC; w += neighbour(tile); SYNC;"]
# In these, C is a counter of that nest's own, and U a condition on which the whole group agrees.
COUNTED = [
    "for (int C = 0; C < n; ++C) { A }",
    "for (int C = 0; C < 2; ++C) { A }",
    "for (int C = n; C > 3; --C) { A }",
    "for (int C = get_group_id(0) % 3; C > 0; C >>= 1) { A }",
]
LOOPS = [
    "{ int C = n; while (C > 0) { C >>= 1; A } }",
    "{ int C = 0; do { A } while (++C < n - 1); }",
    "for (int C = 0;; ++C) { A if (C == n - 1) break; B }",
    "for (int C = 0; C < n; ++C) { A if (C == 1) continue; B }",
    "for (int C = 0; C < n; ++C) { if (C & 1) { A } else { B } }",
]
BRANCHES = [
    "if (U) { A }",
    "if (U) { A } else { B }",
    "if (U) SYNC; else { B }",
    "if (U) { A x[i] = v - w; return; }",
    "switch (n + get_group_id(0) % 2) { case 3: { A } case 5: { B } break; default: v += 1; }",
]
UNIFORM = ["n > 1", "n > 4", "get_group_id(0) % 2", "get_group_id(0) % 3 != 1"]
MIXED = ["t % 3 == 0", "t < n", "n > 1 && t > 4", "n > 4 || t == 0", "t == 0 || n > 1", "v & 2"]


def _block(dice, steps, nests, depth, conditions=UNIFORM):
    lines = []
    for _ in range(dice.randint(1, 3) if depth else dice.randint(2, 3)):
        if depth == 2 or dice.random() < (0.7 if depth else 0.35):
            lines.append(dice.choice(steps if dice.random() < 0.5 else PRIVATE))
            continue
        parts = {"C": f"c{depth}", "U": dice.choice(conditions)}
        parts |= {name: _block(dice, steps, nests, depth + 1, conditions) for name in "AB"}
        nest = dice.choice(nests).replace("SYNC", "#")
        lines.append("".join(parts.get(letter, letter) for letter in nest).replace("#", "SYNC"))
    return "\n" + "".join("  " * (depth + 1) + line + "\n" for line in lines)


def _simple(dice):
    """Loops that are not nested, among branches that depend on the same counts as they do."""

    def some(steps, most):
        return [dice.choice(steps) for _ in range(dice.randint(0, most))]

    lines = []
    for _ in range(dice.randint(1, 3)):
        lines += some(PRIVATE + RELATED, 2) + some(ARRAYS + SCALARS + HELPERS, 1)
        inner = [step for step in ARRAYS + SCALARS if "int s" not in step]
        body = some(PRIVATE + RELATED + IN_LOOP, 2) + [dice.choice(inner)]
        body += some(PRIVATE + RELATED + IN_LOOP, 2)
        loop = dice.choice([*COUNTED, "{ int C = n; while (C > 0) { A C >>= 1; } }"])
        lines.append(loop.replace("C", "c").replace("A", " ".join(body)))
    return "\n".join(f"  {line}" for line in lines + some(PRIVATE + RELATED, 2))


def _straight(dice):
    """Barriers under no condition, with any code between them. PoCL adds its own to loops there."""
    nests = COUNTED + LOOPS + 2 * BRANCHES[:2] + BRANCHES[-1:]
    nests += ["for (int C = 0; C < n; ++C) { A if (U) continue; B }"]
    first, second = (_block(dice, PRIVATE + RELATED, nests, 0, UNIFORM + MIXED) for _ in range(2))
    return first + dice.choice(ARRAYS[:4]) + second


def _bare(dice):
    """Loops that work-items leave at different times, right beside barriers and branches."""

    def some():
        return " ".join(dice.choice([*BARE, "SYNC;", "SYNC;"]) for _ in range(dice.randint(3, 7)))

    parts = {"C": "c", "U": dice.choice(UNIFORM), "A": some(), "B": some()}
    nest = dice.choice(2 * COUNTED + LOOPS + BRANCHES[:2] + ["A"])
    return "own[0] = t; own[1] = i; own[2] = i / 3;" + "".join(parts.get(c, c) for c in nest)


def source(seed):
    """Even seeds keep close to the shapes that are built as usual. Odd ones take any shape.
    Negative ones have the loops of BARE."""
    dice = random.Random(seed)
    if seed < 0:
        body = _bare(dice)
    elif seed % 2:
        body = _block(dice, ARRAYS + SCALARS + 2 * HELPERS, COUNTED + LOOPS + BRANCHES, 0)
    else:
        body = _straight(dice) if seed % 4 else _simple(dice)
    return KERNEL.replace("LINKAGE", dice.choice(LINKAGES)).replace("BODY", body)
