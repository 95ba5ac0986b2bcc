// A handle to a submitted job, and the job's result.
#pragma once

#include <functional>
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
  // The outputs in this message have their type and shape, but no data.
  v1::Job job;
  // The outputs that went neither to a file nor to the caller's memory.
  std::map<std::string, Array> arrays;
  // The buffers that the request named in Keep, as Job::Kept returns them.
  std::map<std::string, Buffer> kept;

  bool succeeded() const { return job.state() == v1::Job::SUCCEEDED; }

  // Returns one of `arrays`, or the reason why it is missing, such as the job's failure.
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
  // Returns at once a buffer that the request named in Keep. Other jobs may take it as an input
  // before it exists. They fail or are cancelled if this job is.
  absl::StatusOr<Buffer> Kept(const std::string& name) const;
  // Whether Wait would return at once.
  bool done() const;
  // Returns once the outputs are in place. Later calls return the same result. DEADLINE_EXCEEDED
  // means only that the job is still unfinished.
  absl::StatusOr<Result> Wait(absl::Time deadline = absl::InfiniteFuture()) const;
  // Asks for the job to stop, without blocking. Wait tells how it ended.
  void Cancel() const;
  // Has `callback` called once the job is done: now, or on any thread. It must neither block nor
  // use the client or its jobs. It replaces an earlier callback.
  void OnDone(std::function<void()> callback) const;

 private:
  friend class Client;
  explicit Job(std::shared_ptr<PendingJob> pending, std::map<std::string, Buffer> kept = {});

  std::shared_ptr<PendingJob> pending_;
  std::map<std::string, Buffer> kept_;
};

}  // namespace encke::client
