// The backlog's part that spares an FPGA reconfigurations, by letting the jobs that it is
// configured for go ahead of older ones. That lasts for a turn, after which the first job in
// line goes next.
#include <algorithm>

#include "broker/placement/backlog.h"

namespace encke::broker {
namespace {

// So that reconfiguring takes at most a tenth of the time of a board that is in demand.
constexpr double kTurnReconfigurations = 10;
constexpr double kLeastTurnSeconds = 1;
constexpr size_t kMaxGroupedQueues = 1024;

constexpr char kGrouped[] =
    "it is configured for this job, which goes ahead of older ones that would reconfigure it";

bool HasItsTurn(const Candidate& candidate, const DevicePool& pool, absl::Time now) {
  const PoolDevice& fpga = *candidate.device;
  const std::string& kernel = candidate.way->kernel;
  const predictors::Setup setup =
      candidate.needs().binary ? predictors::PredictLoading(pool.models(), kernel, fpga.spec)
                               : predictors::PredictSetup(pool.models(), kernel, fpga.spec, 0);
  return absl::ToDoubleSeconds(now - fpga.configured_since) <
         std::max(kLeastTurnSeconds, kTurnReconfigurations * setup.reconfigure);
}

}  // namespace

void Backlog::Group(const PoolDevice& fpga, absl::Time now, Planner& planner, Progress& progress,
                    Plan& plan) const {
  const auto is_ready = [&](const Candidate& candidate) {
    return candidate.device == &fpga && candidate.way->configuration() == fpga.configuration();
  };
  // A user's position among the contenders, and a rank in that user's line.
  using Place = std::pair<size_t, Rank>;
  // The first job in line that would reconfigure it, and the queues of those that would not.
  std::optional<Place> rival;
  absl::btree_map<Place, const Queue*> ready;
  size_t seen = 0;
  const std::vector<Contender> contenders = Contenders();
  for (size_t user = 0; user < contenders.size(); ++user) {
    for (const auto& [rank, queue] : *contenders[user].line) {
      const bool outranked = rival && rival->first == user && rank.first != rival->second.first;
      if (++seen > kMaxGroupedQueues || outranked) break;
      if (!queue->eligibility.Prefers(fpga) || progress.contains(queue)) continue;
      const auto& preferred = queue->eligibility.preferred;
      if (const auto found = std::ranges::find_if(preferred, is_ready); found == preferred.end()) {
        rival = rival.value_or(Place(user, rank));
      } else if (HasItsTurn(*found, pool_, now)) {
        ready.emplace(Place(user, rank), queue);
      }
    }
  }
  while (rival && !ready.empty() && planner.HasRoom(fpga)) {
    const auto [place, queue] = *ready.begin();
    ready.erase(ready.begin());
    Cursor& cursor =
        progress.try_emplace(queue, Cursor{queue, queue->jobs.begin(), queue->jobs.size()})
            .first->second;
    const Work& work = WorkAt(cursor.job);
    CostEstimate best = planner.Choose(queue->job_class, queue->eligibility, work);
    if (!is_ready(best)) continue;
    if (!planner.CanAssign(best)) return planner.Reserve(best, 1);
    if (place > *rival) best.exception = kGrouped;
    plan.placements.push_back({*cursor.job->second.job,
                               planner.Record(best, queue->job_class, queue->eligibility, work)});
    planner.Assign(best);
    if (--cursor.remaining == 0) continue;
    ready.emplace(Place(place.first, RankOf(*queue, (++cursor.job)->first)), queue);
  }
}

}  // namespace encke::broker
