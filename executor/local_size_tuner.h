// Looks for a faster local size than the runtime's own choice, by timing a kernel's ordinary
// launches. It is only for a kernel whose result does not depend on its groups.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "executor/geometry.h"

namespace encke::executor {

// For one kernel and one global size.
class LocalSizeTuner {
 public:
  // Unset for the runtime's choice.
  using Choice = std::optional<Sizes>;

  // `build_seconds` is what the first launch with a new size is likely to cost.
  LocalSizeTuner(std::vector<Sizes> candidates, double build_seconds);

  // Sizes that divide the launch and leave work for every compute unit. Wide ones come first.
  static std::vector<Sizes> CandidatesFor(const Sizes& global, uint64_t max_group_size,
                                          uint64_t compute_units);

  // Pass the time of each launch to Record. Many launches may be queued before the first has ended.
  Choice Next(bool may_try);
  void Record(const Choice& used, double seconds);
  // Empty while the runtime's choice is the best.
  std::string Describe() const;

 private:
  const double build_seconds_;
  Choice best_;
  // The latest times with `best_`.
  std::deque<double> recent_;
  double gain_ = 1;
  // The first is the challenger, and these are its times so far.
  std::deque<Choice> untried_;
  std::deque<double> wins_;
  bool trying_ = false;
  // What trials may still cost.
  double credit_seconds_ = 0;
};

}  // namespace encke::executor
