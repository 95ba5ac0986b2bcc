// Earliest predicted finish: the one place where a device is chosen.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "broker/catalog.h"
#include "broker/eligibility.h"
#include "broker/quote.h"

namespace encke::broker {

// The queue entry for a job that `decision` placed.
Slot SlotFor(const std::string& job, uint64_t assignment_id, const v1::Decision& decision,
             double usual_build_seconds);

// Plans jobs one after another against the pool as it is at one instant, remembering the load
// that each adds.
class Planner {
 public:
  Planner(const Pool& pool, const Catalog& catalog, absl::Time now)
      : pool_(pool), catalog_(catalog), now_(now) {}

  Quote QuoteOn(const Pairing& pairing, const Demand& demand, const Work& work);
  // The best of the favoured devices, of which there must be one.
  Quote Choose(const Demand& demand, const Eligibility& eligibility, const Work& work);

  // A device holds only enough work to hide dispatch, so that the rest stays free to go elsewhere.
  bool HasRoom(const PoolDevice& device);
  bool CanAssign(const Quote& quote);
  void Assign(const Quote& quote);
  // `count` jobs will wait for this device, so no later job may be assigned ahead of them.
  void Reserve(const Quote& quote, size_t count);
  // The same for jobs that the favoured devices will share in proportion to their speed.
  void Spread(const Demand& demand, const Eligibility& eligibility, const Work& work, size_t count);
  // When the last of `count` jobs like this one would finish.
  static double FinishOfLast(const Quote& quote, size_t count);

  // The record of what Choose gives now.
  v1::Decision Decide(const Demand& demand, const Eligibility& eligibility, const Work& work);
  // The same for a choice that has been made.
  v1::Decision Record(const Quote& best, const Demand& demand, const Eligibility& eligibility,
                      const Work& work);
  // The same among the idle devices that should finish within `seconds`. It may choose none.
  v1::Decision DecideRace(const Demand& demand, const Eligibility& eligibility, const Work& work,
                          double seconds);

 private:
  struct Load {
    double busy_seconds = 0;
    double queued_seconds = 0;
    size_t jobs = 0;
    bool all_brief = true;
    bool reserved = false;
    // Of the last job that it has been given, here or before.
    const std::string* kernel = nullptr;
    const std::string* configuration = nullptr;
    // The users and kernels of which this plan has already counted a build for a new user.
    absl::flat_hash_set<std::pair<std::string, std::string>> builds;

    bool idle() const { return jobs == 0 && !reserved; }
  };

  Load& LoadOf(const PoolDevice& device);
  // The device's load, with what the quoted job will have built and loaded there.
  Load& LoadAfter(const Quote& quote);
  void AddTransfers(Quote& quote, const Demand& demand, const Work& work) const;

  const Pool& pool_;
  const Catalog& catalog_;
  absl::Time now_;
  absl::flat_hash_map<const PoolDevice*, Load> loads_;
};

}  // namespace encke::broker
