#include "tuning/space.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::tuning {
namespace {

constexpr int kMaxParameters = 32;
constexpr int kMaxConditions = 32;
constexpr size_t kMaxExpressions = 64;
constexpr size_t kMaxWordBytes = 64;

bool IsSize(double number) {
  return number >= 0 && number < 0x1p53 && number == std::floor(number);
}

bool IsMacroName(const std::string& name) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return !name.empty() && name.size() <= kMaxWordBytes && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, is_allowed);
}

}  // namespace

absl::Status Space::AddParameter(const v1::TuningSpace::Parameter& parameter) {
  const std::string& name = parameter.name();
  if (!IsMacroName(name)) {
    return Invalid("'", Printable(name.substr(0, kMaxWordBytes)),
                   "' cannot be tuned: a name has up to ", kMaxWordBytes,
                   " letters, digits and underscores");
  }
  if (std::ranges::count(names_, name) > 0)
    return Invalid(name, " is tuned twice; list all its values once");
  if (parameter.values().empty()) return Invalid(name, " has no values to try");
  combinations_ *= parameter.values_size();
  if (combinations_ > kMaxConfigurations) {
    return Invalid("the values make more than ", kMaxConfigurations,
                   " configurations, before any condition; give fewer");
  }
  names_.push_back(name);
  values_.emplace_back(parameter.values().begin(), parameter.values().end());
  std::vector<double>& numbers = numbers_.emplace_back();
  std::set<absl::string_view> seen;
  for (const std::string& value : parameter.values()) {
    if (value.empty() || value.size() > kMaxWordBytes ||
        !std::ranges::all_of(value, absl::ascii_isgraph)) {
      return Invalid("a value of ", name, " must have 1 to ", kMaxWordBytes,
                     " ASCII characters, and no space");
    }
    if (!seen.insert(value).second) return Invalid(name, " has the value ", value, " twice");
    if (!absl::SimpleAtod(value, &numbers.emplace_back())) numbers.back() = NAN;
  }
  return absl::OkStatus();
}

absl::Status Space::Add(const char* flag, const std::string& text, Expressions& to) const {
  if (to.size() == kMaxExpressions) return Invalid(flag, " has too many expressions");
  absl::StatusOr<Expression> expression = Expression::Parse(text, names_);
  ENCKE_TRY(Annotate(expression.status(), flag));
  for (size_t i = 0; i < names_.size(); ++i) {
    const auto word = std::ranges::find_if(numbers_[i], [](double x) { return std::isnan(x); });
    if (!expression->Uses(i) || word == numbers_[i].end()) continue;
    return Invalid(flag, " computes with ", names_[i], ", whose value ",
                   values_[i][word - numbers_[i].begin()], " is not a number");
  }
  to.push_back(*std::move(expression));
  return absl::OkStatus();
}

template <typename Visit>
void Space::ForEach(Visit visit) const {
  std::vector<uint32_t> positions(names_.size());
  std::vector<double> numbers = NumbersOf(0);
  const auto holds = [&](const Expression& condition) {
    return std::abs(condition.Evaluate(numbers)) > 0;
  };
  for (uint32_t index = 0; index < combinations_; ++index) {
    if (std::ranges::all_of(conditions_, holds) && !visit(index, positions, numbers)) return;
    for (size_t i = positions.size(); i-- > 0;) {
      if (++positions[i] == values_[i].size()) positions[i] = 0;
      numbers[i] = numbers_[i][positions[i]];
      if (positions[i] != 0) break;
    }
  }
}

absl::StatusOr<Space> Space::Parse(const v1::TuningSpace& given) {
  if (given.parameters().empty()) return Invalid("nothing is tuned; give --tune NAME=VALUE,VALUE");
  if (given.parameters_size() > kMaxParameters || given.conditions_size() > kMaxConditions) {
    return Invalid("a kernel is tuned with at most ", kMaxParameters, " parameters and ",
                   kMaxConditions, " conditions");
  }
  if (!(given.tolerance() >= 0 && given.tolerance() < 1)) {
    return Invalid("--tune-tolerance is at least 0, and below 1");
  }
  Space space;
  for (const auto& parameter : given.parameters()) ENCKE_TRY(space.AddParameter(parameter));
  for (const auto& [flag, texts, to] :
       {std::tuple("--tune-if", &given.conditions(), &space.conditions_),
        {"--global", &given.global(), &space.global_},
        {"--local", &given.local(), &space.local_},
        {"--grid", &given.grid(), &space.grid_},
        {"--block", &given.block(), &space.block_}}) {
    for (const std::string& text : *texts) ENCKE_TRY(space.Add(flag, text, *to));
  }
  if (!given.shared_bytes().empty()) {
    ENCKE_TRY(space.Add("--shared", given.shared_bytes(), space.shared_bytes_));
  }
  for (const auto& argument : given.local_arguments()) {
    ENCKE_TRY(space.Add("local:", argument.bytes(), space.local_bytes_));
  }
  std::optional<uint32_t> first;
  space.ForEach([&](uint32_t index, const auto&...) { return !(first = index); });
  if (!first) return Invalid("no configuration meets every --tune-if");
  space.first_ = *first;
  return space;
}

std::vector<uint32_t> Space::PositionsOf(uint32_t index) const {
  std::vector<uint32_t> positions(names_.size());
  for (size_t i = positions.size(); i-- > 0; index /= values_[i].size()) {
    positions[i] = index % values_[i].size();
  }
  return positions;
}

std::vector<double> Space::NumbersOf(uint32_t index) const {
  std::vector<double> numbers;
  for (const uint32_t position : PositionsOf(index))
    numbers.push_back(numbers_[numbers.size()][position]);
  return numbers;
}

std::vector<std::string> Space::DefinesOf(uint32_t index) const {
  std::vector<std::string> defines;
  for (const uint32_t position : PositionsOf(index)) {
    defines.push_back(absl::StrCat(names_[defines.size()], "=", values_[defines.size()][position]));
  }
  return defines;
}

std::string Space::NameOf(uint32_t index) const { return absl::StrJoin(DefinesOf(index), " "); }

absl::StatusOr<Space::Sizes> Space::SizesOf(uint32_t index) const {
  const std::vector<double> numbers = NumbersOf(index);
  absl::Status status;
  const auto size_of = [&](const Expression& expression) -> uint64_t {
    const double size = expression.Evaluate(numbers);
    if (IsSize(size)) return static_cast<uint64_t>(size);
    status.Update(Invalid("the size ", expression.text(), " comes to ", size, " with ",
                          NameOf(index), "; a size is a whole number, as ceil() gives"));
    return 0;
  };
  Sizes sizes;
  for (const Expression& one : global_) sizes.launch.add_global(size_of(one));
  for (const Expression& one : local_) sizes.launch.add_local(size_of(one));
  for (const Expression& one : grid_) sizes.launch.add_grid(size_of(one));
  for (const Expression& one : block_) sizes.launch.add_block(size_of(one));
  for (const Expression& one : shared_bytes_) sizes.launch.set_shared_bytes(size_of(one));
  for (const Expression& one : local_bytes_) sizes.local_bytes.push_back(size_of(one));
  ENCKE_TRY(status);
  return sizes;
}

bool Space::CanLaunch(std::span<const double> numbers, uint64_t max_group_size) const {
  const bool by_grid = !grid_.empty();
  const Expressions& outer = by_grid ? grid_ : global_;
  const Expressions& inner = by_grid ? block_ : local_;
  double group_size = 1;
  for (size_t axis = 0; axis < std::max(outer.size(), inner.size()); ++axis) {
    const double whole = axis < outer.size() ? outer[axis].Evaluate(numbers) : 1;
    const double part = axis < inner.size() ? inner[axis].Evaluate(numbers) : 1;
    if (!IsSize(whole) || !IsSize(part) || whole * part == 0 ||
        (!by_grid && !IsSize(whole / part))) {
      return false;
    }
    group_size *= part;
  }
  return group_size <= static_cast<double>(max_group_size);
}

Space::Listing Space::List(uint64_t max_group_size) const {
  Listing listing{.table = {.values = values_}};
  listing.table.cells.reserve(combinations_ * names_.size());
  ForEach(
      [&](uint32_t index, const std::vector<uint32_t>& positions, std::span<const double> numbers) {
        if (CanLaunch(numbers, max_group_size))
          listing.launchable.push_back(listing.indexes.size());
        listing.indexes.push_back(index);
        listing.table.cells.insert(listing.table.cells.end(), positions.begin(), positions.end());
        return true;
      });
  return listing;
}

}  // namespace encke::tuning
