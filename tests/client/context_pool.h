// A real pool, and a loop whose every step shows in its result, for the tests of contexts.
#pragma once

#include <numeric>

#include "base/clock.h"
#include "bench/local_pool.h"
#include "client/client.h"
#include "tests/support/support.h"

namespace encke::client {

inline constexpr const char* kContextKernels = R"(
__kernel void mix_in(__global uint* u, uint number) {
  const size_t i = get_global_id(0);
  u[i] = (u[i] ^ number) * 1664525u + 1013904223u;
}
__kernel void shift(__global const uint* in, __global uint* out) {
  out[get_global_id(0)] = in[get_global_id(0)] + 1;
}
__kernel void add(__global const uint* in, __global const uint* addend, __global uint* sum) {
  const size_t i = get_global_id(0);
  sum[i] += 3 * in[i] + addend[i];
}
__kernel void say_if(__global uint* u, uint when) { if (++u[0] == when) printf("now\n"); }
__kernel void say(int number) { printf("line %d\n", number); }
__kernel void spin(volatile __global uint* u) { while (u[0] != 12345) u[1]++; }
__kernel void crash(__global uint* u, ulong far) { u[far] = 1; }
// Its result differs from process to process.
__kernel void where(__global ulong* u) { u[0] = (ulong)u; }
)";

using Numbers = std::vector<uint32_t>;

inline absl::Time InTwoMinutes() { return After(absl::Minutes(2)); }

inline Numbers CountUp(size_t size, uint32_t first = 0) {
  Numbers numbers(size);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

inline void MixIn(std::span<uint32_t> u, uint32_t number) {
  for (uint32_t& x : u) x = (x ^ number) * 1664525U + 1013904223U;
}

inline Numbers ReadNumbers(Context& context, const DeviceArray& array) {
  Numbers numbers(array.size_bytes() / sizeof(uint32_t));
  testing::Must(testing::Must(context.ReadInto(array, numbers)).Wait(InTwoMinutes()));
  return numbers;
}

// The parameter says whether the client acts as if the workers were on other hosts.
class ContextPoolTest : public ::testing::TestWithParam<bool> {
 protected:
  void TearDown() override {
    if (HasFailure()) std::cerr << pool_.Logs();
  }

  Kernel Load(const std::string& name) {
    return testing::Must(
        client_.Load({.path = "kernels.cl", .text = kContextKernels, .name = name}));
  }
  Context Open(ContextOptions options = {}) {
    options.device_timeout = absl::Minutes(2);
    return testing::Must(client_.OpenContext(std::move(options)));
  }
  Request Mix(const DeviceArray& u, size_t count, uint32_t number) const {
    return Request(mix_in_).Global({count}).Arg("u", u).Arg("number", number);
  }
  void Await(const std::string& what, const std::function<bool()>& ready) {
    testing::Must(pool_.broker().Await(what, ready));
  }
  // As the broker has it.
  v1::Context RecordOf(const std::string& id) {
    return testing::Must(client_.Explain(id)).context();
  }
  static std::string WorkerOf(const Context& context) {
    const std::string device = context.statistics().device;
    return device.substr(0, device.find('/'));
  }

  bench::LocalPool pool_ =
      testing::Must(bench::LocalPool::Start({.tcp = GetParam(), .tcp_only = GetParam()}));
  Client client_ = testing::Must(Client::Connect(pool_.client_options()));
  Kernel mix_in_ = Load("mix_in");
};

inline std::string PathName(const ::testing::TestParamInfo<bool>& remote) {
  return remote.param ? "Tcp" : "SharedMemory";
}

}  // namespace encke::client
