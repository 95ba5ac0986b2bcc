#include "tests/support/support.h"

#include <google/protobuf/text_format.h>

#include <cstdlib>

#include "absl/strings/match.h"

namespace encke::testing {

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

::testing::AssertionResult FailsWith(const absl::Status& status, const std::string& part) {
  if (!status.ok() && absl::StrContains(status.message(), part)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "wanted an error with '" << part << "', got " << status;
}

void ParseTextProto(const std::string& text, google::protobuf::Message& message) {
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    throw std::runtime_error("not a " + message.GetTypeName() + ": " + text);
  }
}

std::filesystem::path SourceRoot() {
  const char* root = std::getenv("ENCKE_TEST_ROOT");
  return root != nullptr ? root : SOURCE_ROOT;
}

}  // namespace encke::testing
