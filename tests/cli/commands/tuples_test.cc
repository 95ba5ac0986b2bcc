#include "cli/commands/tuples.h"

#include "tests/support/support.h"

namespace encke::cli {
namespace {

using ::testing::HasSubstr;
using testing::Proto;

TEST(TuplesCommand, ABodyOfAnUnknownTypeIsKeptInBase64) {
  const auto tuple = Proto<v1::Tuple>(R"(type: "t" body { type_url: "x/y.Z" value: "\377" })");
  EXPECT_THAT(TuplesJson({tuple}), HasSubstr(R"("body":{"@type":"x/y.Z","base64":"/w=="})"));
}

}  // namespace
}  // namespace encke::cli
