// Runs transfers between a client and the real node's engine over the simulated rail, and judges
// the memory on both sides without trusting either's checksums.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "tests/transport/simulated_rail.h"
#include "transport/engine/requester.h"

namespace encke::transport {

// The client under test. The methods are as in Requester.
class Client {
 public:
  virtual ~Client() = default;
  virtual void Begin(TransferSpec spec, absl::Time now) = 0;
  virtual absl::Time Step(absl::Time now) = 0;
  virtual std::optional<absl::Status> result() const = 0;
  virtual void Close(absl::Time now) = 0;
  virtual v1::Traffic TakeTraffic() = 0;
};

using ClientMaker = std::function<std::unique_ptr<Client>(
    std::vector<Path> paths, Frame::Hello hello, const SessionSettings& settings)>;

// Makes a client that runs the real Requester.
std::unique_ptr<Client> MakeEngine(std::vector<Path> paths, Frame::Hello hello,
                                   const SessionSettings& settings);

struct Trial {
  ClientMaker make_client = MakeEngine;
  Faults faults;
  // If false, the client also pushes, reads ranges, is cancelled, and must use every repaired rail.
  bool only_pulls = false;
};

// Returns the first violated invariant, if there is one. Adds to `counts`.
absl::Status Simulate(const Trial& trial, uint64_t seed, FaultCounts& counts);

}  // namespace encke::transport
