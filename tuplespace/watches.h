// The clients that are told of changes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "tuplespace/caller.h"
#include "tuplespace/space.h"
#include "tuplespace/template_index.h"

namespace encke::tuplespace {

class Watches {
 public:
  Watches(const Space& space, size_t limit) : space_(space), limit_(limit) {}

  absl::Status Add(const std::shared_ptr<Caller>& caller, uint64_t tag,
                   const v1::Subscription& subscription);
  void EndAll(const Caller& caller);
  size_t CountOf(const std::string& party) { return by_party_[party]; }
  void Observe(const Change& change);

 private:
  struct Watch {
    std::shared_ptr<Caller> caller;
    uint64_t tag = 0;
    v1::Template pattern;
    // Changes from before the watch began may still be on their way to Observe.
    uint64_t first_sequence = 0;
  };

  const Space& space_;
  const size_t limit_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Watch> watches_;
  absl::flat_hash_map<const Caller*, std::vector<uint64_t>> by_caller_;
  absl::flat_hash_map<std::string, size_t> by_party_;
  TemplateIndex index_;
};

}  // namespace encke::tuplespace
