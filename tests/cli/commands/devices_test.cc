#include "cli/commands/devices.h"

#include "tests/support/support.h"

namespace encke::cli {
namespace {

using ::testing::HasSubstr;
using testing::Proto;

TEST(DevicesCommand, AWorkersTextCanNeitherDriveTheTerminalNorFakeARow) {
  const auto device = Proto<v1::Device>(R"(id: "w/cpu0" name: "x\033[2J\302\233\nw/gpu0")");
  EXPECT_THAT(DevicesTable({device}), HasSubstr(R"(x\x1b[2J\x9b\nw/gpu0)"));
  EXPECT_THAT(DevicesJson({device}), HasSubstr(R"("x\u001b[2J\u009b\nw/gpu0")"));
}

}  // namespace
}  // namespace encke::cli
