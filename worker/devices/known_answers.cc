#include "worker/devices/known_answers.h"

#include <algorithm>
#include <bit>

#include "base/ids.h"
#include "proto/defects.h"
#include "worker/executors/builtin_kernels.h"
#include "worker/executors/workarounds.h"

namespace encke::worker {
namespace {

using WorkItem = KnownAnswer::WorkItem;

constexpr uint32_t kKnownGroups = 16;
constexpr uint64_t kMaxKnownLanes = 64;
// Some defects make a kernel run for ever.
constexpr absl::Duration kKnownTimeout = absl::Seconds(10);
constexpr absl::Duration kKnownBuildTimeout = absl::Minutes(2);
constexpr uint64_t kHighOffset = (uint64_t{1} << 32) - 8;

// All the kernels share one program, since most of a runtime's build time is a cost per program.
constexpr char kKnownSource[] = R"(
#define LANE ((int)get_local_id(0))
#define LANES ((int)get_local_size(0))
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)

__kernel void encke_remainder(__global int* out, int n) {
  const int item = get_global_id(0);
  out[item] = item % n;
}

__kernel void encke_ordinary(__global uint* out, int n) {
  __local uint terms[64];
  const int item = get_global_id(0);
  ushort packed;
  vstore_half((float)item, 0, (half*)&packed);
  const float4 lanes = (float4)(vload_half(0, (half*)&packed), rint(item + 0.25f), 1.0f, 0.0f);
  terms[LANE] = (uint)dot(lanes, (float4)(1.0f, 2.0f, 3.0f, 4.0f)) + item / n;
  for (int width = LANES / 2; width > 0; width /= 2) {
    SYNC;
    if (LANE < width) terms[LANE] += terms[LANE + width];
  }
  SYNC;
  out[item] = terms[0] + item % n;
}

static __attribute__((noinline)) uint encke_opposite(__local const uint* cells) {
  return cells[LANES - 1 - LANE];
}

__kernel void encke_helper(__global uint* out, int n) {
  __local uint cells[64];
  cells[LANE] = LANE + n;
  SYNC;
  out[get_global_id(0)] = encke_opposite(cells);
}

__kernel void encke_scalar(__global uint* out, int n) {
  __local uint latest;
  uint seen = 0;
  latest = 0;
  for (int round = 0; round < n; ++round) {
    SYNC;
    if (LANE == 0) latest = seen + 2;
    SYNC;
    seen = latest;
  }
  out[get_global_id(0)] = seen;
}

__kernel void encke_branches(__global uint* out, int n) {
  const uint lane = get_local_id(0), item = get_global_id(0);
  uint value = item;
  if (get_group_id(0) % 2) {
    SYNC;
    if (lane % 3 == 0) value ^= out[item] + n;
  }
  if (get_group_id(0) % 3 != 1) {
    for (int step = 0; step < lane % 4; ++step) value = value * 5 + step;
  } else {
    SYNC;
  }
  out[item] = value;
}

__kernel void encke_loop(__global uint* out, int n) {
  const int lane = get_local_id(0);
  uint total = 0;
  for (int left = n; left > 0; left >>= 1) {
    if (n > 2) {
      SYNC;
    } else if (lane < 5) {
      total += get_num_groups(0);
    }
    if (lane < 5) total += get_num_groups(0);
  }
  out[get_global_id(0)] = total;
}

__kernel void encke_restrict(__global uint* restrict out, int n) {
  const int item = get_global_id(0);
  out[item] = 1;
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (item % 4 == 0) {
    for (int step = 1; step < 4; ++step) out[item + step] = step;
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
  out[item] += n;
}

__kernel void encke_percent(__global uint* out, int n) {
  if (get_global_id(0) == 0) printf("%% %d %d\n", n, n + 1);
  out[get_global_id(0)] = n;
}

__kernel void encke_ids(__global uint* out, int n) {
  const size_t id = get_global_id(0);
  out[get_group_id(0) * LANES + LANE] = (uint)((ulong)id >> 31) + 4 * (id == get_global_offset(0) + n);
}
)";

uint32_t OrdinaryAnswer(const WorkItem& at) {
  uint32_t sum = 0;
  for (uint32_t item = at.group * at.lanes; item < (at.group + 1) * at.lanes; ++item) {
    sum += 3 * item + 3 + item / at.n;
  }
  return sum + at.item % at.n;
}

uint32_t BranchesAnswer(const WorkItem& at) {
  uint32_t value = at.item;
  if (at.group % 2 == 1 && at.lane % 3 == 0) value ^= at.n;
  for (uint32_t step = 0; at.group % 3 != 1 && step < at.lane % 4; ++step) value = value * 5 + step;
  return value;
}

uint32_t IdsAnswer(const WorkItem& at) {
  return static_cast<uint32_t>((kHighOffset + at.item) >> 31) + (at.item == at.n ? 4 : 0);
}

constexpr KnownAnswer kKnownAnswers[] = {
    {nullptr, nullptr, "encke_remainder", 7, [](const WorkItem& at) { return at.item % at.n; }},
    {nullptr, nullptr, "encke_ordinary", 5, OrdinaryAnswer},
    {schema::kBarrierFlow, schema::kUnoptimised, "encke_ordinary", 5, OrdinaryAnswer},
    {schema::kConditionalBarrier, schema::kUnoptimised, "encke_branches", 9, BranchesAnswer},
    {schema::kConditionalBarrier, schema::kUnoptimised, "encke_loop", 3,
     [](const WorkItem& at) { return at.lane < 5 ? 2 * kKnownGroups : 0; }},
    {schema::kSharedScalar, schema::kUnoptimised, "encke_scalar", 3,
     [](const WorkItem& at) { return 2 * at.n; }},
    {schema::kStaticHelper, schema::kWithoutStatic, "encke_helper", 100,
     [](const WorkItem& at) { return at.lanes - 1 - at.lane + at.n; }},
    {schema::kRestrictBarrier, schema::kWithoutRestrict, "encke_restrict", 10,
     [](const WorkItem& at) { return std::max(at.item % 4, 1U) + at.n; }},
    {schema::kPrintfPercent, nullptr, "encke_percent", 41, [](const WorkItem& at) { return at.n; },
     0, "% 41 42\n"},
    {schema::kWideIds, nullptr, "encke_ids", 11, IdsAnswer, kHighOffset}};

v1::Program KnownProgram(const KnownAnswer& known, bool with_workaround) {
  v1::Program program =
      OneFileProgram(v1::API_OPENCL, known.entry, "known_answers.cl", kKnownSource);
  if (with_workaround) ApplyWorkaround(known.workaround, program);
  return program;
}

}  // namespace

std::span<const KnownAnswer> KnownAnswers() { return kKnownAnswers; }

std::string KnownAnswersDigest() {
  std::string all;
  for (const KnownAnswer& known : kKnownAnswers) {
    absl::StrAppend(&all, known.n, " ", known.offset,
                    KnownProgram(known, known.workaround != nullptr).SerializeAsString());
  }
  return Digest(all);
}

absl::Status RunKnownAnswer(const KnownAnswer& known, bool with_workaround,
                            const v1::Runtime& runtime, ExecutorProcess& executor, Task& task) {
  const auto lanes = static_cast<uint32_t>(
      std::bit_floor(std::clamp<uint64_t>(runtime.max_group_size(), 1, kMaxKnownLanes)));
  std::vector<uint32_t> expected(size_t{kKnownGroups} * lanes);
  for (uint32_t item = 0; item < expected.size(); ++item) {
    expected[item] =
        known.expected({item, item / lanes, item % lanes, lanes, static_cast<uint32_t>(known.n)});
  }
  internal::Execute message =
      BuiltinLaunch(absl::StrCat(known.entry, with_workaround ? " with its workaround" : ""),
                    expected.size(), lanes);
  message.set_transient(true);
  message.mutable_call()->mutable_launch()->add_offset(known.offset);
  message.mutable_call()->add_bindings()->set_bytes(&known.n, sizeof known.n);
  const auto program = FixedProgram(KnownProgram(known, with_workaround));
  const Execution execution =
      executor.Execute(task, {message, {}, kKnownTimeout, program, kKnownBuildTimeout});
  return CheckOutput(execution, expected, known.entry, known.printed);
}

}  // namespace encke::worker
