#include "broker/api/tuning_search.h"

#include <algorithm>

#include "base/ids.h"

namespace encke::broker {
namespace {

// More than the search uses.
constexpr size_t kMaxOtherHistories = 8;

tuning::History HistoryOfProblem(const v1::TuningModel::Problem& problem) {
  tuning::History history;
  if (problem.first_seconds() > 0)
    history.push_back({problem.first().index(), problem.first_seconds()});
  for (const v1::TuningModel::Run& run : problem.runs()) {
    history.push_back({run.configuration().index(),
                       run.dropped().empty() ? std::optional(run.seconds()) : std::nullopt});
  }
  return history;
}

}  // namespace

std::string KernelPrefixOf(const std::string& key) { return key.substr(0, key.rfind('/') + 1); }

SearchInput::SearchInput(const TuningTable& table, const v1::Request& request,
                         const TuningTarget& target, std::vector<uint32_t> claimed,
                         uint64_t max_group_size)
    : excluded_(std::move(claimed)),
      max_group_size_(max_group_size),
      seed_(Checksum(target.key())) {
  excluded_.push_back(request.tuning().first().index());
  // Other problems count as other devices do. The last count most: those with enough runs to say
  // much, then those on this hardware, then those in this range.
  using Relevance = std::tuple<bool, bool, bool, int>;
  std::vector<std::pair<Relevance, const v1::TuningModel::Problem*>> others;
  for (const v1::TuningModel* model : table.WithPrefix(KernelPrefixOf(target.key()))) {
    for (const v1::TuningModel::Problem& problem : model->problems()) {
      for (const v1::TuningModel::Run& run : problem.runs()) {
        if (run.depends_on_data()) excluded_.push_back(run.configuration().index());
      }
      if (model->key() == target.key() && problem.id() == target.problem()) {
        own_ = HistoryOfProblem(problem);
        continue;
      }
      constexpr int kTellingRuns = 8;
      others.emplace_back(Relevance(problem.runs_size() >= kTellingRuns,
                                    model->hardware() == target.blank.hardware(),
                                    model->least_work_items() == target.blank.least_work_items(),
                                    problem.runs_size()),
                          &problem);
    }
  }
  std::ranges::stable_sort(others, {}, [](const auto& other) { return other.first; });
  for (const auto& other : std::span(others).last(std::min(others.size(), kMaxOtherHistories))) {
    others_.push_back(HistoryOfProblem(*other.second));
  }
  for (const tuning::Observation& run : own_) excluded_.push_back(run.row);
  std::ranges::sort(excluded_);
}

std::optional<uint32_t> SearchInput::Suggest(const tuning::Space& space) const {
  if (std::ssize(own_) > kMaxRunsOfProblem) return std::nullopt;
  tuning::Space::Listing listing = space.List(max_group_size_);
  std::erase_if(listing.launchable, [&](size_t row) {
    return std::ranges::binary_search(excluded_, listing.indexes[row]);
  });
  if (listing.launchable.empty()) return std::nullopt;
  const auto by_rows = [&](tuning::History history) {
    for (tuning::Observation& run : history) {
      run.row = std::ranges::lower_bound(listing.indexes, run.row) - listing.indexes.begin();
    }
    return history;
  };
  std::vector<tuning::History> others;
  std::ranges::transform(others_, std::back_inserter(others), by_rows);
  return listing
      .indexes[tuning::Suggest(listing.table, listing.launchable, by_rows(own_), others, seed_)];
}

}  // namespace encke::broker
