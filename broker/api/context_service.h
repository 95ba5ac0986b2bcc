// The methods of encke.v1.Broker for contexts. It tells each client about its reservation, and
// closes the contexts whose clients have gone.
#pragma once

#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "broker/api/kernel_library.h"
#include "broker/api/methods.h"
#include "encke/v1/context.pb.h"

namespace encke::broker {

class ContextService {
 public:
  struct Parts {
    Core& core;
    tuplespace::Journal& journal;
    const KernelLibrary& kernels;
    const Limits& limits;
  };
  explicit ContextService(const Parts& parts);

  void AddMethods(rpc::Methods& methods);
  // Returns when it must next run.
  absl::Time Turn(absl::Time now);

 private:
  struct OpenContext {
    // The client's latest Reserve call. Null while it has none.
    StreamPtr call;
    absl::Time close_at = absl::InfiniteFuture();
    // The Reservation that the call was sent last.
    std::string sent;
  };

  void Observe(const tuplespace::Change& change);
  absl::Status Reserve(const StreamPtr& call, v1::ReserveRequest request);
  absl::Status CheckMayOpen(const rpc::Identity& who, const std::string& id) const;
  void OnCallClosed(const std::string& key, const rpc::Stream& call);
  void Notify(const std::string& key, OpenContext& open);
  void SetCloseTime(const std::string& key, OpenContext& open, absl::Time at);
  absl::StatusOr<v1::Context> CloseContext(const std::string& user,
                                           const v1::CloseContextRequest& request);
  void Store(const v1::Context& context);

  const Parts parts_;
  // By key. An entry outlasts the context's closing until its call has been told.
  absl::btree_map<std::string, OpenContext> open_;
  absl::btree_set<std::pair<absl::Time, std::string>> closings_;
  absl::btree_set<std::string> changed_;
};

}  // namespace encke::broker
