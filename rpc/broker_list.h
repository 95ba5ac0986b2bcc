// Chooses which of a pool's brokers to call, and defines the errors of a pool that has no leader.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"

namespace encke::rpc {

// Both errors are UNAVAILABLE. ChoosingLeader means an election, which ends in a few seconds.
absl::Status ChoosingLeader();
absl::Status NoLeader(absl::string_view cause);
bool MeansNoLeader(const absl::Status& status);

// Whether the broker answered, but rejected the caller's credentials or denied it access.
inline bool MeansAccessDenied(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status);
}

// Whether the TLS handshake failed, as it does when the token belongs to another pool.
bool MeansOtherPool(const absl::Status& status);

class BrokerList {
 public:
  BrokerList(std::vector<Address> addresses, ChannelOptions options)
      : addresses_(std::move(addresses)), options_(std::move(options)) {
    options_.fail_fast = size() > 1;
  }

  size_t size() const { return addresses_.size(); }
  const Address& current() const { return addresses_[current_]; }
  const ChannelOptions& options() const { return options_; }

  // Why the current broker did not answer, in few words.
  std::string Explain(const absl::Status& failure) const;

  void NoteSuccess() { waiting_since_.reset(); }
  // Moves on to the next broker, and returns whether it did. It stays for a while with a broker
  // that reports an election, since the next one may be the old leader that has hung.
  bool NoteFailure(const absl::Status& why);

 private:
  std::vector<Address> addresses_;
  ChannelOptions options_;
  size_t current_ = 0;
  std::optional<absl::Time> waiting_since_;
};

}  // namespace encke::rpc
