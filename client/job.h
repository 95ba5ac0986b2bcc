// A job that was submitted, and what came of it.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/array.h"
#include "client/buffer.h"
#include "encke/v1/job.pb.h"

namespace encke::client {

// A job that failed or was cancelled has a Result too: see `job.failure()`.
struct Result {
  // Its outputs have their type and shape, but no data.
  v1::Job job;
  // The outputs that went neither to a file nor to the caller's memory.
  std::map<std::string, Array> arrays;
  // As Job::Kept gives them.
  std::map<std::string, Buffer> kept;

  bool succeeded() const { return job.state() == v1::Job::SUCCEEDED; }

  // One of `arrays`, or why there is none: the job's failure, say.
  absl::StatusOr<Array> Find(const std::string& name) const;

  // The elements of one of `arrays`, valid while the Result lives.
  template <typename T>
  absl::StatusOr<std::span<const T>> Get(const std::string& name) const {
    const absl::StatusOr<Array> array = Find(name);
    if (!array.ok()) return array.status();
    return array->As<T>();
  }
};

struct PendingJob;

// A future. Thread-safe, and may outlive its Client.
class Job {
 public:
  Job(Job&&) noexcept;
  Job& operator=(Job&&) noexcept;
  // Stops using the caller's memory and files. An unfinished job is cancelled, unless it is
  // detached, Kept has been called, or this Job came from Client::Follow. Only Wait shows that a
  // detached job was queued.
  ~Job();

  const std::string& id() const;
  // A buffer that the request named in Keep, at once: other jobs may take it before it exists. If
  // this job fails or is cancelled, so are they.
  absl::StatusOr<Buffer> Kept(const std::string& name) const;
  // Wait would return at once.
  bool done() const;
  // Returns once the outputs are in place, and the same again if it is called again.
  // DEADLINE_EXCEEDED means only that the job goes on.
  absl::StatusOr<Result> Wait(absl::Time deadline = absl::InfiniteFuture()) const;
  // Asks for the job to stop, without blocking. Wait tells how it ended.
  void Cancel() const;

 private:
  friend class Client;
  explicit Job(std::shared_ptr<PendingJob> pending, std::map<std::string, Buffer> kept = {});

  std::shared_ptr<PendingJob> pending_;
  std::map<std::string, Buffer> kept_;
};

}  // namespace encke::client
