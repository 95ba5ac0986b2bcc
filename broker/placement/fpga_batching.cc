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

bool HasItsTurn(const Pairing& pairing, const Pool& pool, absl::Time now) {
  const PoolDevice& fpga = *pairing.device;
  const std::string& kernel = pairing.way->kernel;
  const predictors::Setup setup =
      pairing.needs().binary ? predictors::PredictLoading(pool.knowledge(), kernel, fpga.machine)
                             : predictors::PredictSetup(pool.knowledge(), kernel, fpga.machine, 0);
  return absl::ToDoubleSeconds(now - fpga.configured_since) <
         std::max(kLeastTurnSeconds, kTurnReconfigurations * setup.reconfigure);
}

}  // namespace

void Backlog::Group(const PoolDevice& fpga, absl::Time now, Planner& planner, Progress& progress,
                    Plan& plan) const {
  const auto is_ready = [&](const Pairing& pairing) {
    return pairing.device == &fpga && pairing.way->configuration() == fpga.configuration();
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
      if (!queue->eligibility.Favours(fpga) || progress.contains(queue)) continue;
      const auto& favoured = queue->eligibility.favoured;
      if (const auto found = std::ranges::find_if(favoured, is_ready); found == favoured.end()) {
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
    Quote best = planner.Choose(queue->demand, queue->eligibility, work);
    if (!is_ready(best)) continue;
    if (!planner.CanAssign(best)) return planner.Reserve(best, 1);
    if (place > *rival) best.exception = kGrouped;
    plan.placements.push_back(
        {*cursor.job->second.job, planner.Record(best, queue->demand, queue->eligibility, work)});
    planner.Assign(best);
    if (--cursor.remaining == 0) continue;
    ready.emplace(Place(place.first, RankOf(*queue, (++cursor.job)->first)), queue);
  }
}

}  // namespace encke::broker
