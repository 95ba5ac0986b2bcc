#include "client/internal/contexts/kernel_needs.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/status.h"
#include "proto/commands.h"
#include "proto/runtimes.h"

namespace encke::client {
namespace {

constexpr int kMaxScalarsInUse = 16;

// A binary without source may do anything.
bool MayMention(const v1::KernelSource& source, absl::string_view word) {
  const auto has_word = [&](const v1::SourceFile& file) {
    return absl::StrContains(file.text(), word);
  };
  const auto is_in = [&](const std::string& define) { return absl::StrContains(define, word); };
  return source.files().empty() || std::ranges::any_of(source.files(), has_word) ||
         std::ranges::any_of(source.defines(), is_in) ||
         std::ranges::any_of(source.linked(), [&](const v1::KernelSource& other) {
           return MayMention(other, word);
         });
}

KernelNeeds::Traits TraitsOf(const v1::KernelSource& source) {
  // The order of atomic operations is what usually makes two runs differ. A wrong guess costs only
  // checkpoints, or else a clear error after a loss.
  return {.may_vary = MayMention(source, "atomic") || MayMention(source, "atom_"),
          .may_print = MayMention(source, "printf")};
}

bool CanShareContext(const v1::KernelSource& a, const v1::KernelSource& b) {
  const v1::Array& first = a.binary().content();
  const v1::Array& second = b.binary().content();
  return a.api() == b.api() && first.checksum() == second.checksum() &&
         first.data() == second.data();
}

}  // namespace

void KernelNeeds::Index(const Use& use) {
  Known& known = known_[use.use.hash()];
  const schema::Indexes indexes = schema::IndexesOf(use.use.launch());
  known = {use.traits, std::max(known.items, indexes.items),
           std::max(known.groups, indexes.groups)};
}

const KernelNeeds::Known* KernelNeeds::Covering(const Kernel& kernel, const v1::Call& call) const {
  const schema::Indexes indexes = schema::IndexesOf(call.launch());
  const auto known = known_.find(kernel.prepared().hash());
  const bool covers = known != known_.end() && indexes.items <= known->second.items &&
                      indexes.groups <= known->second.groups;
  return covers ? &known->second : nullptr;
}

bool KernelNeeds::IsFullFor(const Kernel& kernel, const v1::Call& call) const {
  return std::cmp_equal(uses_.size(), schema::kMaxKernelsInContext) &&
         Covering(kernel, call) == nullptr;
}

void KernelNeeds::Forget() {
  // One stays, so that the context keeps its API.
  forgotten_ += uses_.size() - 1;
  uses_.erase(uses_.begin(), uses_.end() - 1);
  Truncate(revision());
}

absl::StatusOr<KernelNeeds::Traits> KernelNeeds::Note(const Kernel& kernel, const v1::Call& call) {
  if (const Known* known = Covering(kernel, call)) return known->traits;
  if (!uses_.empty() && !CanShareContext(uses_[0].kernel.source(), kernel.source())) {
    return Invalid("a context's kernels are all OpenCL source, all CUDA source or all of one ",
                   "binary; open another for this one");
  }
  v1::ContextNeeds::KernelUse use;
  use.set_hash(kernel.prepared().hash());
  *use.mutable_launch() = call.launch();
  *use.mutable_workload() = call.workload();
  auto& scalars = *use.mutable_workload()->mutable_scalars();
  scalars.Truncate(std::min(scalars.size(), kMaxScalarsInUse));
  for (const v1::Binding& binding : call.bindings()) {
    use.set_local_bytes(use.local_bytes() + binding.local_bytes());
  }
  uses_.push_back({kernel, std::move(use), TraitsOf(kernel.source())});
  Index(uses_.back());
  return uses_.back().traits;
}

std::string KernelNeeds::NameOf(const std::string& hash) const {
  for (const auto& [kernel, use, traits] : uses_) {
    if (use.hash() != hash) continue;
    const std::string& name = kernel.prepared().signature().name();
    return name.empty() ? kernel.source().entry() : name;
  }
  return "";
}

void KernelNeeds::Truncate(uint32_t revision) {
  uses_.erase(uses_.begin() + static_cast<ptrdiff_t>(CountIn(revision)), uses_.end());
  known_.clear();
  for (const Use& use : uses_) Index(use);
}

std::vector<Kernel> KernelNeeds::AddTo(uint32_t revision, v1::ContextNeeds& needs) const {
  std::vector<Kernel> kernels;
  for (const Use& use : std::span(uses_).first(CountIn(revision))) {
    *needs.add_kernels() = use.use;
    kernels.push_back(use.kernel);
  }
  return kernels;
}

}  // namespace encke::client
