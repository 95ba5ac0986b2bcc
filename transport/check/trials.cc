#include "transport/check/trials.h"

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "transport/check/samples.h"
#include "transport/paths.h"
#include "transport/rails/rdma/rdma_ports.h"
#include "transport/rails/rdma/registration.h"
#include "transport/rails/sockets.h"

namespace encke::transport {
namespace {

constexpr size_t kRoundTrips = 15;
// The sizes are tried in order, until a fetch takes long enough to be timed.
constexpr std::array<uint64_t, 3> kSampleBytes = {4 * kMiB, 16 * kMiB, kMaxSampleBytes};
constexpr double kLongEnoughSeconds = 0.1;
constexpr std::array<uint32_t, 4> kSmallerMtus = {256, 512, 1024, 2048};

// A release is one small frame each way.
absl::StatusOr<double> RoundTripSeconds(Peer& peer) {
  std::array<double, kRoundTrips> seconds{};
  for (double& one : seconds) {
    const absl::Time start = Now();
    ENCKE_TRY(peer.Release(SampleName(kSampleBytes[0])));
    one = SecondsSince(start);
  }
  std::ranges::sort(seconds);
  return seconds[kRoundTrips / 2];
}

// Timing starts at the first chunk: until then the node makes the sample and both ends lock memory.
absl::Status MeasureSpeed(Peer& peer, v1::RailTrial& trial) {
  for (const uint64_t size_bytes : kSampleBytes) {
    std::vector<char> sink(size_bytes);
    absl::Time start = Now();
    absl::Time end = start;
    uint64_t untimed_bytes = 0;
    peer.OnProgress([&](uint64_t bytes) {
      end = Now();
      if (untimed_bytes != 0 || bytes == size_bytes) return;
      untimed_bytes = bytes;
      start = end;
    });
    const absl::Status fetched = peer.Get(SampleName(size_bytes), std::span(sink), "");
    peer.OnProgress(nullptr);
    ENCKE_TRY(fetched);
    const double seconds = absl::ToDoubleSeconds(end - start);
    trial.set_bytes_per_second(static_cast<double>(size_bytes - untimed_bytes) / seconds);
    if (seconds >= kLongEnoughSeconds) break;
  }
  return absl::OkStatus();
}

class RailTester {
 public:
  RailTester(const v1::Endpoint& node, const PeerOptions& options, const std::stop_token& stop)
      : node_(node), options_(options), stop_(stop) {}

  v1::RailTrial Try(const Path& path) const {
    v1::RailTrial trial;
    trial.set_transport(path.transport);
    trial.set_address(path.address);
    trial.set_local_address(path.local_address);
    trial.set_failure(ValidUtf8(Measure(path, trial).message()));
    return trial;
  }

  // `index` is a position in NetworkPaths. Returns 0 if the path connects with none of the MTUs.
  uint32_t LargestWorkingMtu(size_t index) const {
    uint32_t largest = 0;
    for (const uint32_t mtu : kSmallerMtus) {
      PeerOptions limited = options_;
      limited.max_rdma_mtu = mtu;
      const absl::StatusOr<std::vector<Path>> paths = NetworkPaths(node_, limited);
      if (!paths.ok() || index >= paths->size() || !Connect((*paths)[index]).ok()) break;
      largest = mtu;
    }
    return largest;
  }

 private:
  absl::StatusOr<Peer> Connect(const Path& path) const {
    PeerOptions options = options_;
    options.rdma_only = path.transport == v1::Traffic::RDMA;
    return Peer::ConnectBy({path}, node_, options, stop_);
  }

  absl::Status Measure(const Path& path, v1::RailTrial& trial) const {
    ENCKE_ASSIGN(Peer peer, Connect(path));
    const std::stop_callback on_stop(stop_, [&] { peer.Interrupt(); });
    ENCKE_ASSIGN(const double round_trip_seconds, RoundTripSeconds(peer));
    trial.set_round_trip_seconds(round_trip_seconds);
    return MeasureSpeed(peer, trial);
  }

  const v1::Endpoint& node_;
  const PeerOptions& options_;
  const std::stop_token& stop_;
};

std::vector<SocketAddress> ResolveAll(const google::protobuf::RepeatedPtrField<std::string>& texts,
                                      const PeerOptions& options) {
  std::vector<SocketAddress> addresses;
  for (const std::string& one : texts) {
    const auto found = Resolve(one, options.default_host);
    if (found.ok()) addresses.push_back(found->front());
  }
  return addresses;
}

}  // namespace

v1::RailSurvey SurveyHost(v1::Endpoint own, const PeerOptions& options) {
  for (const std::string& address : own.rdma_addresses()) {
    if (std::ranges::count(own.addresses(), address) == 0) own.add_addresses(address);
  }
  v1::RailSurvey survey;
  const std::vector<SocketAddress> with_rdma = ResolveAll(own.rdma_addresses(), options);
  for (const SocketAddress& at : ResolveAll(own.addresses(), options)) {
    v1::RailSurvey::Address& address = *survey.add_addresses();
    address.set_ip(at.host());
    address.set_rdma(std::ranges::count(with_rdma, at.host(), &SocketAddress::host) > 0);
    const std::optional<Interface> interface = InterfaceWith(at);
    address.set_loopback(at.is_loopback());
    if (!interface) continue;
    address.set_interface(ValidUtf8(interface->name));
    address.set_up(interface->has_carrier);
    address.set_mtu(MtuOf(*interface));
  }
  if (HostHasRdma() && !options.no_rdma) {
    for (const std::string& fault : UnusableRdmaPorts()) survey.add_unusable_ports(fault);
  }
  if (const auto limit = MemlockLimitBytes()) survey.set_memlock_limit_bytes(*limit);
  return survey;
}

std::vector<trust::GrantSpec> GrantsForRailTrials() {
  std::vector<trust::GrantSpec> terms;
  terms.reserve(kSampleBytes.size());
  for (const uint64_t size_bytes : kSampleBytes) {
    terms.push_back({.buffer = SampleName(size_bytes), .get = true, .release = true});
  }
  return terms;
}

std::vector<v1::RailTrial> TryRails(const v1::Endpoint& node, const PeerOptions& options,
                                    const std::stop_token& stop) {
  const RailTester tester(node, options, stop);
  std::vector<v1::RailTrial> tried;
  const absl::StatusOr<std::vector<Path>> paths = NetworkPaths(node, options);
  if (paths.ok()) {
    const auto works = [](const v1::RailTrial& trial) { return trial.failure().empty(); };
    for (const Path& path : *paths) {
      if (path.transport != v1::Traffic::RELAY) {
        tried.push_back(tester.Try(path));
      } else if (std::ranges::none_of(tried, works)) {
        // A relay that does not know the node is no rail of it.
        if (v1::RailTrial trial = tester.Try(path); works(trial)) tried.push_back(std::move(trial));
      }
    }
  }
  for (size_t index = 0; index < tried.size(); ++index) {
    v1::RailTrial& trial = tried[index];
    const auto answered_at_same_address = [&](const v1::RailTrial& other) {
      return other.address() == trial.address() && other.round_trip_seconds() > 0;
    };
    // An RDMA link starts with full packets, so a small path MTU may be why it never connected.
    if (trial.transport() == v1::Traffic::RDMA && trial.round_trip_seconds() == 0 &&
        std::ranges::any_of(tried, answered_at_same_address)) {
      trial.set_working_mtu(tester.LargestWorkingMtu(index));
    }
  }
  if (!options.tcp_only) {
    // Only workers on one host have this rail, and connecting is the way to find out.
    v1::RailTrial local = tester.Try(SharedMemoryPath(node));
    if (local.round_trip_seconds() > 0) tried.push_back(std::move(local));
  }
  if (tried.empty()) {
    tried.emplace_back().set_transport(v1::Traffic::TCP);
    tried.back().set_failure(ValidUtf8(paths.status().message()));
  }
  return tried;
}

}  // namespace encke::transport
