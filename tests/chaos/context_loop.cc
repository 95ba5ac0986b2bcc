// A program for the tests to disturb. It runs a loop in a context until the file ID.stop exists,
// and checks all that it reads. It prints its launches and their device time as it goes, and
// "exact" at the end. usage: context-loop ID ROUNDS [--tcp-only] [--insecure] [--cuda]
// [--large] [SELECTOR]...
#include <filesystem>
#include <iostream>
#include <numeric>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "client/client.h"

namespace encke::client {
namespace {

constexpr char kOpenCl[] = R"(
__kernel void churn(__global uint* u, uint number, int rounds) {
  uint x = u[get_global_id(0)] + number;
  for (int i = 0; i < rounds; ++i) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
  u[get_global_id(0)] = x;
})";
constexpr char kCuda[] = R"(
__global__ void churn(unsigned* u, unsigned number, int rounds) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned x = u[at] + number;
  for (int i = 0; i < rounds; ++i) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
  u[at] = x;
})";
// The kernel works on the first elements, which are all equal, so that the host can keep up. The
// rest make the array too large to travel inside a command.
constexpr size_t kChurned = 256;
constexpr int kLaunchesBetweenReads = 50;

struct Settings {
  Options client;
  ContextOptions context;
  int32_t rounds = 0;
  bool cuda = false;
  size_t elements = 1 << 20;
};

absl::Status Loop(const Settings& settings) {
  ENCKE_ASSIGN(Client pool, Client::Connect(settings.client));
  ENCKE_ASSIGN(const Kernel churn, settings.cuda
                                       ? pool.Load({.path = "churn.cu", .text = kCuda})
                                       : pool.Load({.path = "churn.cl", .text = kOpenCl}));
  ENCKE_ASSIGN(Context context, pool.OpenContext(settings.context));
  std::vector<uint32_t> expected(settings.elements);
  std::iota(expected.begin() + kChurned, expected.end(), 0);
  ENCKE_ASSIGN(const DeviceArray u, context.Upload(Array::View(expected)));
  uint32_t x = 0;
  uint32_t number = 0;
  double device_seconds = 0;
  for (bool last = false; !last;) {
    last = std::filesystem::exists(context.id() + ".stop");
    std::vector<Event> events;
    for (int launch = 0; launch < kLaunchesBetweenReads; ++launch, ++number) {
      Request request(churn);
      request.Grid({2}).Block({kChurned / 2}).Arg("u", u).Arg("number", number);
      ENCKE_ASSIGN(Event event, context.Launch(request.Arg("rounds", settings.rounds)));
      events.push_back(std::move(event));
      x += number;
      for (int i = 0; i < settings.rounds; ++i) x = (x ^ (x >> 7)) * 1664525U + 1013904223U;
    }
    std::fill_n(expected.begin(), kChurned, x);
    std::vector<uint32_t> got(last ? settings.elements : 1);
    ENCKE_ASSIGN(const DeviceArray part, u.Slice(0, got.size()));
    ENCKE_ASSIGN(const Event read, context.ReadInto(part, got));
    ENCKE_TRY(read.Wait());
    if (!std::equal(got.begin(), got.end(), expected.begin())) {
      return absl::InternalError("the result is wrong");
    }
    for (const Event& event : events) {
      const Event::DeviceTimes times = event.device_times().value_or(Event::DeviceTimes{});
      device_seconds += static_cast<double>(times.end_ns - times.start_ns) * 1e-9;
    }
    std::cout << number << ' ' << device_seconds << ' ' << context.statistics().device << '\n'
              << std::flush;
  }
  std::cout << "exact\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace encke::client

int main(int argc, char** argv) {
  encke::client::Settings settings;
  if (argc < 3 || !absl::SimpleAtoi(argv[2], &settings.rounds)) return 2;
  settings.context.id = argv[1];
  for (const std::string word : std::span(argv + 3, argv + argc)) {
    settings.client.tcp_only |= word == "--tcp-only";
    settings.client.insecure |= word == "--insecure";
    settings.cuda |= word == "--cuda";
    if (word == "--large") settings.elements = 2 << 20;
    if (!word.starts_with("--")) settings.context.require.push_back(word);
  }
  const absl::Status status = encke::client::Loop(settings);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
