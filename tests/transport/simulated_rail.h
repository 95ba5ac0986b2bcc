// A rail on a simulated clock, which injects the faults that RDMA permits and Soft-RoCE never
// shows. A seed determines all of them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "absl/time/time.h"
#include "transport/engine/dialer.h"

namespace encke::transport {

inline constexpr uint64_t kSimulatedChunkBytes = 64;
inline constexpr size_t kSimulatedWindow = 3;

// Which faults to inject. The numbers are probabilities for each frame or chunk.
struct Faults {
  // A chunk's parts are placed in any order.
  bool disorder = false;
  double lost_frames = 0;
  double duplicated_frames = 0;
  double damaged_chunks = 0;
  // Paths fail for a while, and what they had in flight lands late.
  bool outages = false;
  // Violates the rule that destroying a link stops its writes.
  bool unfenced = false;
};

// How often each fault has really happened.
struct FaultCounts {
  uint64_t disordered_chunks = 0;
  uint64_t lost_notices = 0;
  uint64_t duplicated_notices = 0;
  uint64_t damaged_chunks = 0;
  // Parts that were due after their memory's link had been destroyed.
  uint64_t late_writes = 0;
};

// Two RDMA paths and one TCP path between a caller and a node. It outlives its links.
class SimulatedNetwork {
 public:
  static constexpr size_t kRdmaPaths = 2;
  static constexpr size_t kPaths = 3;

  SimulatedNetwork(uint64_t seed, const Faults& faults, FaultCounts& counts)
      : faults_(faults), counts_(counts), random_(seed) {}

  std::vector<Path> paths();
  // The node's ends of the links that have been dialed since the last call.
  std::vector<std::unique_ptr<Link>> TakeAccepted() { return std::exchange(accepted_, {}); }

  // Takes a path out. With `noticed`, one end's links fail at once, as when a port goes down.
  void Cut(size_t path, absl::Duration duration, bool noticed);
  // Stops injecting new faults.
  void StopFaults() { faults_ = {.unfenced = faults_.unfenced}; }

  absl::Time now() const { return now_; }
  void After(absl::Duration delay, std::function<void()> event);
  // Runs the next event, or moves the clock to `limit` if that comes first.
  void Step(absl::Time limit);

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool Chance(double chance) { return Below(1000) < chance * 1000; }
  absl::Duration Within(absl::Duration bound) { return bound * Below(1000) / 1000; }

 private:
  class End;
  struct Delivery;
  struct Wire;

  std::unique_ptr<Link> Dial(size_t path);
  bool IsUp(size_t path) const { return now_ >= repaired_at_[path]; }

  Faults faults_;
  FaultCounts& counts_;
  std::mt19937_64 random_;
  absl::Time now_ = absl::UnixEpoch();
  std::multimap<absl::Time, std::function<void()>> events_;
  std::vector<absl::Time> repaired_at_{kPaths, absl::InfinitePast()};
  std::vector<std::weak_ptr<Wire>> wires_;
  std::vector<std::unique_ptr<Link>> accepted_;
};

}  // namespace encke::transport
