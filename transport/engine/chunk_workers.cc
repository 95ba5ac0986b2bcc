#include "transport/engine/chunk_workers.h"

#include <algorithm>

namespace encke::transport {

// At least two, so that registering memory does not hold up the chunks.
ChunkWorkers::ChunkWorkers(EventFd wake)
    : wake_(std::move(wake)), threads_(std::clamp(std::thread::hardware_concurrency(), 2U, 32U)) {}

// While tasks wait for a thread, the threads are the limit, and the engine is woken for several at
// once. The last to begin finds none waiting.
void ChunkWorkers::NoteEnded() {
  constexpr unsigned kTasksPerWake = 4;
  if (++ended_ % kTasksPerWake != 0 && queued_ > 0) return;
  if (!signaled_.exchange(true)) wake_.Signal();
}

}  // namespace encke::transport
