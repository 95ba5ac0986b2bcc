// The values that pass between scripts and commands.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace encke::fabric {

using Json = nlohmann::ordered_json;

// Marks the table of a handle, and holds its place among them.
inline constexpr char kHandleKey[] = "__handle";
inline constexpr int kMaxDepth = 16;

// Lua's 2^20 is a float, and serves too.
std::optional<int64_t> WholeNumber(const Json& value);
// Null, 0 or empty unless `table` has such a field.
const Json& Field(const Json& table, const char* name);
int64_t NumberIn(const Json& table, const char* name);
std::string TextIn(const Json& table, const char* name);

// As Lua would have it written. Addresses and keys are in hexadecimal.
std::string Render(const Json& value, const std::string& name = "");
// Without a pointer, or a list of one that repeats the rest.
std::string RenderResult(Json result);

// For the peer.
absl::StatusOr<std::string> Pack(const Json& value);
absl::StatusOr<Json> Unpack(const std::string& text);

}  // namespace encke::fabric
