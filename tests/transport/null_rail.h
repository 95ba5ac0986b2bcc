// Rails that act like RDMA toward the engine but have no NIC, to test the engine's threads and to
// measure its own cost. Frames are serialised through shared memory. A chunk is either copied by
// the receiver, or does not move at all.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "transport/engine/requester.h"
#include "transport/rails/rdma/link_cipher.h"
#include "transport/store.h"

namespace encke::transport {

// The ciphers of a link's two ends, from a real TLS handshake.
struct CipherPair {
  std::unique_ptr<LinkCipher> caller;
  std::unique_ptr<LinkCipher> node;
};
CipherPair MakeCipherPair();

// One session, whose two ends run on two threads or on the two sides of a fork.
class NullRails {
 public:
  struct Options {
    size_t rails = 4;
    bool encrypted = false;
    // If false, a plain chunk stays where it is, so the sink must hold its bytes already.
    bool copies = true;
    // Sees each chunk once it is in the receiver's memory, and may damage it. If it returns false,
    // the link fails.
    std::function<bool(size_t rail, std::span<char> bytes)> on_arrival;
  };

  explicit NullRails(Options options);
  ~NullRails();

  // Serves this buffer under any name until the caller has finished.
  void Serve(std::span<char> buffer, const std::string& checksum);
  // Pulls it `times` times, and ends the session.
  absl::Status Pull(std::span<char> sink, int times = 1, const DeviceTarget& device = {});
  const v1::Traffic& traffic() const { return traffic_; }

 private:
  struct Wire;
  class End;

  const Options options_;
  std::vector<std::unique_ptr<Wire>> wires_;
  v1::Traffic traffic_;
};

}  // namespace encke::transport
