// Drives a real executor program as a worker does.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/channel.h"
#include "base/process.h"
#include "encke/internal/executor.pb.h"
#include "tests/support/support.h"

namespace encke::testing {

using Environment = std::map<std::string, std::string>;

// `api` is opencl or cuda.
internal::Discovery DiscoverWith(const std::string& api, const Environment& environment);

struct Outcome {
  // The frames in order, by name: "need_program preparing started done". If the executor died,
  // the last word is "lost".
  std::string frames;
  internal::Done done;
  std::string printed;
};

class ExecutorProcess {
 public:
  // Standard output holds this much, and is emptied for each job.
  static constexpr uint64_t kOutputBytes = 8 * kKiB;

  ExecutorProcess(const std::string& api, int device_index, const std::filesystem::path& cache,
                  const Environment& environment);

  // Sends the program only if the executor asks for it.
  Outcome Run(const v1::Program& program, const v1::Call& call, const std::vector<int>& files = {});
  // Runs a whole Execute message, after filling in its `kernels` from the programs.
  Outcome Run(const std::vector<v1::Program>& programs, internal::Execute execute,
              const std::vector<int>& files = {});

  Channel& channel() { return ends_.first; }
  Exit AwaitExit() const;

 private:
  Fd output_;
  std::pair<Channel, Fd> ends_;
  Process process_;
};

v1::Program MakeProgram(const std::string& entry, const std::string& source,
                        const std::map<std::string, std::string>& headers = {});

// `launch` is a v1::Launch as text.
v1::Call MakeCall(const std::string& launch, const std::vector<v1::Binding>& bindings);

// Wraps the call so that its first buffer has these resident names before and after the job.
internal::Execute WithResidence(const v1::Call& call, const std::string& before,
                                const std::string& after);

using Ints = std::vector<int32_t>;

std::string ToBytes(const Ints& values);
Ints ToInts(absl::string_view bytes);

v1::Binding Value(const Ints& values);
v1::Binding Input(const Ints& values);
// These two are written and returned.
v1::Binding InOut(const Ints& values);
v1::Binding Zeros(size_t count);
v1::Binding Attached(uint64_t size_bytes, bool written);

// Checks that the job succeeded with these inline results.
::testing::AssertionResult Returned(const Outcome& outcome, const std::vector<Ints>& expected);

// Checks that the job failed with this kind, and that `part` is in the message or the log.
::testing::AssertionResult FailedAs(const Outcome& outcome, v1::Failure::Kind kind,
                                    const std::string& part);

// The entries of the build cache in `cache`, with their inodes, which a rebuild changes.
std::map<std::filesystem::path, uint64_t> CacheEntries(const std::filesystem::path& cache);

}  // namespace encke::testing
