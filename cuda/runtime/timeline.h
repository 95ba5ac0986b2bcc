// Gives events their times, on the host's clock.
//
// The worker reports many commands at once, so an event's time is the latest of three: when it was
// recorded, when its last command was reported, and the time of the event before it plus that of
// the kernels between them.
#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "client/context.h"

namespace encke::cudart {

// One recording of an event.
struct Mark {
  // Unset if there had been no command.
  std::optional<client::Event> command;
  // Final once Timeline::Advance has been called after the command has ended.
  absl::Time time;
};

class Timeline {
 public:
  void AddLaunch(const client::Event& launch);
  std::shared_ptr<const Mark> AddMark(std::optional<client::Event> latest_command);
  // Takes account of the commands that have ended.
  void Advance();

 private:
  struct Entry {
    std::optional<client::Event> command;
    // Null for a launch.
    std::shared_ptr<Mark> mark;
  };

  // The context's own bound on unfinished commands limits these.
  std::deque<Entry> unfinished_;
  absl::Time now_ = absl::InfinitePast();
};

}  // namespace encke::cudart
