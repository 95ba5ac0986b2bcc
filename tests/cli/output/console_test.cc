#include "cli/output/console.h"

#include "tests/support/support.h"

namespace encke::cli {
namespace {

TEST(Console, ExitStatuses) {
  EXPECT_EQ(ExitStatusOf(absl::AbortedError("no compile")), ExitStatus::kFailed);
  EXPECT_EQ(ExitStatusOf(absl::DataLossError("bad checksum")), ExitStatus::kFailed);
  EXPECT_EQ(ExitStatusOf(absl::AlreadyExistsError("same id")), ExitStatus::kWrongRequest);
  EXPECT_EQ(ExitStatusOf(absl::UnavailableError("no broker")), ExitStatus::kNoBroker);
}

}  // namespace
}  // namespace encke::cli
