// What every test uses.
#pragma once

#include <gmock/gmock.h>
#include <google/protobuf/message.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <stdexcept>
#include <string>

#include "base/status.h"

namespace encke::testing {

// An error fails the test, with its message.
void Must(const absl::Status& status);

template <typename T>
T Must(absl::StatusOr<T> value) {
  Must(value.status());
  return *std::move(value);
}

// EXPECT_TRUE(FailsWith(ParseBytes("x"), "not a size"));
::testing::AssertionResult FailsWith(const absl::Status& status, const std::string& part);

template <typename T>
::testing::AssertionResult FailsWith(const absl::StatusOr<T>& value, const std::string& part) {
  return FailsWith(value.status(), part);
}

void ParseTextProto(const std::string& text, google::protobuf::Message& message);

template <typename Message>
Message Proto(const std::string& text) {
  Message message;
  ParseTextProto(text, message);
  return message;
}

// The checkout, or the folder that ENCKE_TEST_ROOT names where tests run away from it.
std::filesystem::path SourceRoot();

}  // namespace encke::testing
