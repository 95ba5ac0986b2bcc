// A blocking etcd client, which fails over to whichever member of etcd answers.
#pragma once

#include <atomic>
#include <deque>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "etcd/api.pb.h"
#include "rpc/blocking_channel.h"
#include "tuplespace/etcd/options.h"

namespace encke::etcd {

namespace api = etcd_api;

// Describes the error of a call to one member, for the operator.
std::string WhyUnanswered(const absl::Status& status);

// Only one thread may call at a time.
class Client {
 public:
  using Message = google::protobuf::Message;

  explicit Client(std::vector<Member> members);

  // Tries one member after another, so the request may take effect more than once, or after an
  // error. `method` is as in "KV.Txn". UNAVAILABLE if no member with a quorum answered in time, and
  // RESOURCE_EXHAUSTED if etcd is full.
  absl::Status Call(const char* method, const Message& request, Message& reply,
                    absl::Duration timeout);
  absl::StatusOr<api::TxnReply> Transact(const api::Txn& txn, absl::Duration timeout);

  const std::vector<Member>& members() const { return members_; }
  absl::Status CallMember(size_t index, const char* method, const Message& request, Message& reply,
                          absl::Duration timeout);

  // Ends the call in progress, and all later ones, with CANCELLED. Safe from any thread.
  void Interrupt();

 private:
  const std::vector<Member> members_;
  std::deque<rpc::BlockingChannel> channels_;
  size_t current_ = 0;
  // The timeout of each try in a call's first round, which adapts to how slow etcd has lately been.
  absl::Duration try_timeout_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace encke::etcd
