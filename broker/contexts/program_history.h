// What each user's programs did when they last ran, so that their next run starts in the right
// place.
#pragma once

#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "encke/v1/context.pb.h"

namespace encke::broker {

class ProgramHistory {
 public:
  // Takes a context that has ended.
  void Note(const v1::Context& ended);
  // The id, the busy time and the usage of the program's last run. Null if there was none, or if
  // the context has been measured itself.
  const v1::Context* EarlierRunOf(const v1::Context& context) const;

 private:
  // By user and program.
  absl::btree_map<std::pair<std::string, std::string>, v1::Context> runs_;
};

}  // namespace encke::broker
