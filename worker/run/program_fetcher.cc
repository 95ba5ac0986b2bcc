#include "worker/run/program_fetcher.h"

#include <algorithm>

#include "base/mapping.h"
#include "base/status.h"
#include "proto/defects.h"
#include "worker/executors/workarounds.h"

namespace encke::worker {
namespace {

constexpr size_t kMaxBinaries = 4;
constexpr size_t kMaxKernelsOfBinary = 4096;

// Fails if the runtime has no workaround for one of the hazards.
absl::Status WorkAround(const v1::Runtime& runtime, const std::vector<v1::Need>& hazards,
                        v1::Program& program) {
  if (const v1::Need* hazard = schema::HazardWithoutWorkaround(runtime, hazards)) {
    return absl::FailedPreconditionError(schema::DescribeHazard(*hazard));
  }
  if (program.files().empty()) return absl::OkStatus();
  for (const auto& [workaround, hazard] : schema::WorkaroundsFor(runtime, hazards)) {
    ApplyWorkaround(workaround, program);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Program> ProgramFetcher::Fetch(const std::shared_ptr<Task>& task,
                                                  const std::string& kernel,
                                                  const v1::Runtime& runtime,
                                                  std::optional<int>& file) {
  ENCKE_ASSIGN(v1::Kernel found, context_.FetchKernel(task, kernel));
  v1::Reading& reading = *found.mutable_reading();
  const bool ported = found.source().api() != runtime.api();
  if (ported && !reading.port().has_program()) return Invalid("it has no port to this device");
  v1::Program& program =
      ported ? *reading.mutable_port()->mutable_program() : *reading.mutable_program();
  if (!program.has_binary()) {
    program.set_ignores_groups(reading.has_signature() && !reading.signature().uses_groups());
    ENCKE_TRY(WorkAround(runtime, schema::HazardsOf(reading, program), program));
    return std::move(program);
  }
  if (const v1::Array& given = found.source().binary().content(); given.has_data()) {
    program.mutable_binary()->mutable_content()->set_data(given.data());
  }
  ENCKE_TRY(CacheBinary(*task, program.binary()));
  Binary& cached = binaries_.front();
  if (cached.kernels.size() == kMaxKernelsOfBinary) cached.kernels.clear();
  cached.kernels.insert(kernel);
  if (cached.file) file = cached.file.get();
  return std::move(program);
}

absl::Status ProgramFetcher::CacheBinary(Task& task, const v1::Binary& binary) {
  const v1::Array& content = binary.content();
  const auto known = std::ranges::find(binaries_, content.checksum(), &Binary::checksum);
  if (known != binaries_.end()) {
    binaries_.splice(binaries_.begin(), binaries_, known);
    return absl::OkStatus();
  }
  if (binaries_.size() == kMaxBinaries) binaries_.pop_back();
  Binary cached{content.checksum(), binary.name()};
  if (content.has_buffer()) {
    ENCKE_ASSIGN(cached.file, CreateMemoryFile("encke-binary", content.size_bytes()));
    const transport::FileRange sink{cached.file.get(), 0, content.size_bytes()};
    const auto get = [&](transport::Peer& store) {
      return store.Get(content.buffer(), sink, content.checksum());
    };
    ENCKE_TRY(context_.WithBrokerStore(task, get).status());
  }
  binaries_.push_front(std::move(cached));
  return absl::OkStatus();
}

const ProgramFetcher::Binary* ProgramFetcher::BinaryOf(const std::string& kernel) const {
  const auto found = std::ranges::find_if(
      binaries_, [&](const Binary& binary) { return binary.kernels.contains(kernel); });
  return found == binaries_.end() ? nullptr : &*found;
}

}  // namespace encke::worker
