#include "executor/resident_buffers.h"

namespace encke::executor {
namespace {

constexpr size_t kMaxResidents = 4096;

}  // namespace

void ResidentBuffers::Assign(const internal::Execute& job, std::span<HostBuffer> buffers) {
  for (const internal::Residence& residence : job.residences()) {
    if (residence.position() >= buffers.size()) continue;
    HostBuffer& buffer = buffers[residence.position()];
    // A block goes to one argument only, since the kernel may write it.
    buffer.block = Take(residence.before(), buffer.bytes.size());
    buffer.retain = !residence.after().empty();
    buffer.only_on_device = residence.required();
  }
  uint64_t job_bytes = 0;
  for (const HostBuffer& buffer : buffers) job_bytes += buffer.bytes.size();
  EvictFor(job_bytes);
}

bool ResidentBuffers::EvictFor(uint64_t wanted_bytes) {
  while (!residents_.empty() &&
         (size_bytes_ + wanted_bytes > capacity_bytes_ || residents_.size() > kMaxResidents)) {
    Forget(residents_.front().name);
  }
  return wanted_bytes <= capacity_bytes_;
}

void ResidentBuffers::Keep(const internal::Execute& job, std::span<const HostBuffer> buffers) {
  for (const internal::Residence& residence : job.residences()) {
    if (residence.position() >= buffers.size()) continue;
    const HostBuffer& buffer = buffers[residence.position()];
    if (!buffer.retain || !buffer.block || size_bytes_ + buffer.bytes.size() > capacity_bytes_)
      continue;
    Add(residence.after(), buffer.block, buffer.bytes.size());
  }
}

void ResidentBuffers::Add(const std::string& name, MemoryPtr block, uint64_t size_bytes) {
  Forget(name);
  by_name_[name] = residents_.insert(residents_.end(), {name, std::move(block), size_bytes});
  size_bytes_ += size_bytes;
}

bool ResidentBuffers::Refresh(const std::string& name, uint64_t size_bytes) {
  MemoryPtr block = Take(name, size_bytes);
  if (!block) return false;
  Add(name, std::move(block), size_bytes);
  return true;
}

MemoryPtr ResidentBuffers::Take(const std::string& name, uint64_t size_bytes) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end() || found->second->size_bytes != size_bytes) return nullptr;
  MemoryPtr block = found->second->block;
  Forget(name);
  return block;
}

void ResidentBuffers::Forget(const std::string& name) {
  const auto found = by_name_.extract(name);
  if (found.empty()) return;
  size_bytes_ -= found.mapped()->size_bytes;
  residents_.erase(found.mapped());
}

void ResidentBuffers::ForgetAll() {
  by_name_.clear();
  residents_.clear();
  size_bytes_ = 0;
}

}  // namespace encke::executor
