#include "icd/executable.h"

#include <algorithm>
#include <atomic>

#include "base/status.h"
#include "icd/pool.h"
#include "proto/defects.h"

namespace encke::icd {
namespace {

// The unit at this position, with the others linked to it.
v1::KernelSource LinkedSource(const std::vector<Unit>& units, size_t main, v1::Target target) {
  v1::KernelSource source = units[main].source();
  source.set_target(target);
  for (size_t other = 0; other < units.size(); ++other) {
    if (other != main) *source.add_linked() = units[other].source();
  }
  return source;
}

absl::StatusOr<v1::ProgramInterface> InterfaceOf(const client::Kernel& program) {
  const v1::PreparedKernel& prepared = program.prepared();
  if (prepared.has_interface()) return prepared.interface();
  Pool& pool = Pool::Get();
  if (!program.source().has_binary() && !pool.device().pool_compiles()) {
    return absl::AbortedError(
        absl::StrCat(prepared.diagnostics(),
                     "Clang cannot build this alone, and no device has an OpenCL compiler"));
  }
  absl::StatusOr<v1::ProgramInterface> built = pool.Build(program);
  if (!built.ok() && client::FailureKindOf(built.status()) != v1::Failure::BUILD) {
    Complain(built.status());
  }
  return built;
}

// Null unless the reader has found the kernel in this unit.
const v1::KernelInterface* FindInUnit(const Unit& unit, const std::string& name) {
  const auto& kernels = unit.prepared().interface().kernels();
  const auto found = std::ranges::find(kernels, name, &v1::KernelInterface::name);
  return found == kernels.end() ? nullptr : &*found;
}

// Says once why the program may be far slower than it is natively.
void WarnIfUnoptimised(const client::Kernel& kernel, const std::string& name) {
  static std::atomic<bool> said = false;
  const auto& found = kernel.prepared().hazards();
  const std::vector<v1::Need> hazards(found.begin(), found.end());
  const v1::Runtime& runtime = Pool::Get().device().runtime();
  if (!schema::WorkaroundsFor(runtime, hazards).contains(schema::kUnoptimised) ||
      said.exchange(true)) {
    return;
  }
  Complain(absl::UnknownError(absl::StrCat(
      runtime.platform(), " may miscompile kernels such as ", name,
      ", so there they run unoptimised and may be much slower; --always-optimize takes the risk")));
}

}  // namespace

absl::StatusOr<std::string> CheckCompiles(const Unit& unit) {
  ENCKE_ASSIGN(const v1::ProgramInterface compiled, InterfaceOf(unit));
  return compiled.log();
}

absl::StatusOr<std::shared_ptr<Executable>> Executable::Link(std::vector<Unit> units) {
  client::Kernel whole = units[0];
  if (units.size() > 1 || whole.source().target() != v1::WHOLE_PROGRAM) {
    ENCKE_ASSIGN(whole, Pool::Get().client().Prepare(LinkedSource(units, 0, v1::WHOLE_PROGRAM)));
  }
  ENCKE_ASSIGN(v1::ProgramInterface interface, InterfaceOf(whole));
  // Unlike a runtime, the reader also knows the sizes of values.
  for (v1::KernelInterface& kernel : *interface.mutable_kernels()) {
    for (const Unit& unit : units) {
      if (const v1::KernelInterface* read = FindInUnit(unit, kernel.name())) kernel = *read;
    }
  }
  return std::make_shared<Executable>(std::move(units), std::move(interface));
}

absl::StatusOr<client::Kernel> Executable::KernelNamed(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
  // The reader looks for the kernel in the main source, which must be one that may have it.
  auto main =
      std::ranges::find_if(units_, [&](const Unit& unit) { return FindInUnit(unit, name); });
  if (main == units_.end()) {
    main = std::ranges::min_element(
        units_, {}, [](const Unit& unit) { return unit.prepared().has_interface(); });
  }
  v1::KernelSource source = LinkedSource(units_, main - units_.begin(), v1::KERNEL);
  source.set_entry(name);
  // Set only here, so that a binary which the program caches does not pass it on to later runs.
  if (source.has_device() && Pool::Get().always_optimizes()) {
    source.mutable_device()->set_always_optimize(true);
  }
  ENCKE_ASSIGN(client::Kernel kernel, Pool::Get().client().Prepare(std::move(source)));
  WarnIfUnoptimised(kernel, name);
  return kernels_.emplace(name, std::move(kernel)).first->second;
}

}  // namespace encke::icd
