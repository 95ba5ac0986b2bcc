// The watches: subscriptions that are sent each change to the tuples that match a template.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "tuplespace/service/reply_stream.h"
#include "tuplespace/service/search_budget.h"
#include "tuplespace/service/service.h"
#include "tuplespace/service/template_index.h"
#include "tuplespace/space.h"

namespace encke::tuplespace {

class Watches {
 public:
  // `existing_bytes` counts the existing tuples that wait to be sent to each client.
  Watches(const Space& space, const ServiceLimits& limits, SearchBudget& searches,
          Quota& existing_bytes);

  absl::Status Add(const std::shared_ptr<ReplyStream>& caller, uint64_t tag,
                   const v1::Subscription& subscription);
  void EndAll(const ReplyStream& caller);
  void Observe(const Change& change);

 private:
  struct Watch {
    std::shared_ptr<ReplyStream> caller;
    uint64_t tag = 0;
    v1::Template pattern;
    // Changes from before the watch began may still be on their way to Observe.
    uint64_t first_sequence = 0;
    Quota::Charge count;
    Quota::Charge bytes;
  };

  absl::Status Reserve(Watch& watch);
  void EndCallsOf(const std::string& client, const absl::Status& why);

  const Space& space_;
  const size_t shared_limit_;
  SearchBudget& searches_;
  Quota& existing_bytes_;
  Quota counts_;
  Quota bytes_;
  // The number of watches that workers and admins have.
  size_t shared_count_ = 0;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Watch> watches_;
  absl::flat_hash_map<const ReplyStream*, std::vector<uint64_t>> by_caller_;
  TemplateIndex index_;
};

}  // namespace encke::tuplespace
