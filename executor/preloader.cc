#include "executor/preloader.h"

namespace encke::executor {

internal::Preload::Answer Preloader::Begin(const internal::Preload::Begin& begin,
                                           std::span<const Fd> files) {
  pending_.reset();
  internal::Preload::Answer answer;
  const uint64_t size_bytes = begin.size_bytes();
  if (backend_.shares_host_memory() || files.empty()) return answer;
  answer.set_already_resident(residents_.Refresh(begin.name(), size_bytes));
  if (answer.already_resident() || !residents_.EvictFor(size_bytes)) return answer;
  absl::StatusOr<GuardedPages> host =
      GuardedPages::Map(WholePages(size_bytes), files.front(), /*writable=*/false);
  const absl::StatusOr<MemoryPtr> block = backend_.Allocate(size_bytes, Writers::kAnyCommand);
  if (!host.ok() || !block.ok()) return answer;
  Pending& pending =
      pending_.emplace(Pending{begin.name(), *std::move(host), {*block, 0, size_bytes}});
  if (begin.exported_bytes() > 0) {
    pending.dma_buf = backend_.ExportDmaBuf({*block, 0, begin.exported_bytes()});
  }
  if (pending.dma_buf) answer.set_dma_buf(pending.dma_buf.get());
  answer.set_begun(true);
  return answer;
}

void Preloader::Continue(const internal::Preload& step) {
  if (!pending_) return;
  Queue& queue = backend_.queue();
  for (const internal::Preload::Range& range : step.arrived()) {
    if (!pending_->copied.ok()) break;
    pending_->copied =
        queue.Write({pending_->whole.memory, range.offset(), range.size_bytes()},
                    pending_->host.pages().subspan(range.offset(), range.size_bytes()));
  }
  // Some runtimes start nothing until they are waited for.
  pending_->copied.Update(queue.Finish().status());
  if (!step.has_keep()) return;
  if (step.keep() && pending_->copied.ok()) {
    residents_.Add(pending_->name, pending_->whole.memory, pending_->whole.size_bytes);
  }
  pending_.reset();
}

}  // namespace encke::executor
