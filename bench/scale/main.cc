// encke-bench-scale decisions|waiting|finished [JOBS]
#include <map>
#include <string>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "bench/scale/scale.h"

int main(int argc, char** argv) {
  using namespace encke::bench;
  const std::map<std::string, absl::Status (*)(size_t)> parts = {{"decisions", CompareDecisions},
                                                                 {"waiting", MeasureWaitingJobs},
                                                                 {"finished", MeasureFinishedJobs}};
  size_t jobs = 1'000'000;
  if (argc < 2 || argc > 3 || !parts.contains(argv[1]) ||
      (argc == 3 && (!absl::SimpleAtoi(argv[2], &jobs) || jobs < 100))) {
    encke::Log("usage: encke-bench-scale decisions|waiting|finished [JOBS, at least 100]");
    return 2;
  }
  const absl::Status status = parts.at(argv[1])(jobs);
  if (!status.ok()) encke::Log(status.message());
  return status.ok() ? 0 : 1;
}
