#include "executor/kernel_cache.h"

#include <algorithm>

#include "base/log.h"
#include "base/mapping.h"
#include "base/status.h"
#include "executor/failure.h"

namespace encke::executor {
namespace {

absl::Status CheckFiles(const v1::Program& program) {
  if (program.files().empty()) return Failed(v1::Failure::BUILD, "the program has no source");
  for (const v1::ProgramFile& file : program.files()) {
    const std::string& name = file.name();
    if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos) {
      return Failed(v1::Failure::BUILD, absl::StrCat("'", name, "' is not a plain file name"));
    }
  }
  for (const v1::Program& linked : program.linked()) ENCKE_TRY(CheckFiles(linked));
  return absl::OkStatus();
}

}  // namespace

Kernel* KernelCache::Find(const std::string& name) {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->kernel.get();
}

absl::StatusOr<Kernel*> KernelCache::Build(const std::string& name, const v1::Program& program,
                                           std::span<const Fd> files, bool transient) {
  ENCKE_ASSIGN(std::unique_ptr<Kernel> kernel, program.has_binary()
                                                   ? LoadPrebuilt(program, files)
                                                   : LoadOrCompile(program, transient));
  if (entries_.size() == kMaxKernels) entries_.pop_back();
  entries_.push_front({name, program.binary().content().checksum(), std::move(kernel)});
  return entries_.front().kernel.get();
}

KernelOrError KernelCache::LoadPrebuilt(const v1::Program& program, std::span<const Fd> files) {
  const v1::Array& content = program.binary().content();
  if (backend_.holds_one_binary()) {
    entries_.remove_if([&](const Entry& entry) {
      return !entry.binary.empty() && entry.binary != content.checksum();
    });
  }
  if (content.has_data()) return backend_.LoadPrebuilt(program, content.data());
  if (files.empty()) return Failed(v1::Failure::BUILD, "the binary was not attached");
  ENCKE_ASSIGN(const Mapping mapping, Mapping::Create(files.back().get(), content.size_bytes()));
  return backend_.LoadPrebuilt(program, {mapping.bytes().data(), mapping.bytes().size()});
}

KernelOrError KernelCache::LoadOrCompile(const v1::Program& program, bool transient) {
  ENCKE_TRY(CheckFiles(program));
  if (transient) return backend_.Compile(program, disk_.scratch());
  const std::string key = BuildCache::Key(program, backend_.Identity());
  if (const std::optional<std::string> binary = disk_.Find(key)) {
    // A runtime may refuse a binary that it made itself. Compiling then replaces the cache entry.
    if (auto kernel = backend_.Load(program, *binary); kernel.ok()) return kernel;
  }
  ENCKE_ASSIGN(std::unique_ptr<Kernel> kernel, backend_.Compile(program, disk_.scratch()));
  const absl::StatusOr<std::string> binary = kernel->Export();
  if (binary.ok() && binary->empty()) return kernel;
  const absl::Status stored = binary.ok() ? disk_.Store(key, *binary) : binary.status();
  if (!stored.ok()) Log("the build was not cached: ", stored.message());
  return kernel;
}

}  // namespace encke::executor
