// Puts, copies, fetches and drops buffers in the pool. Everything runs on the calling thread.
#pragma once

#include "client/internal/job_runner.h"

namespace encke::client {

class BufferOperations {
 public:
  // `jobs` is needed only as the holder of the buffers that end with the client.
  BufferOperations(BrokerConnection& connection, StoreAccess& store, JobRunner& jobs)
      : connection_(connection), store_(store), jobs_(jobs) {}

  absl::StatusOr<Buffer> Put(const Array& array, const PutOptions& options);
  absl::StatusOr<v1::Traffic> Copy(const Buffer& buffer, const std::string& worker,
                                   const MoveOptions& options);
  // Writes the buffer to `output` as if it were a job's only output.
  absl::StatusOr<Result> Fetch(const Buffer& buffer, const Output& output,
                               const std::optional<ByteRange>& range, const MoveOptions& options);
  absl::StatusOr<v1::Buffer> Drop(const Buffer& buffer);

 private:
  absl::StatusOr<Buffer> PutOnce(const Array& array, const PutOptions& options);

  BrokerConnection& connection_;
  StoreAccess& store_;
  JobRunner& jobs_;
};

}  // namespace encke::client
