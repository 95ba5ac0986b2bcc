// The values that pass between scripts and commands, which are held as JSON.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace encke::fabric {

using Json = nlohmann::ordered_json;

// The field that marks a table as a handle. It holds the handle's index in Handles.
inline constexpr char kHandleKey[] = "__handle";
inline constexpr int kMaxDepth = 16;

// Also accepts a float with no fraction, because 2^20 is a float in Lua.
std::optional<int64_t> WholeNumber(const Json& value);
// These return null, 0 or an empty string if `table` has no such field.
const Json& Field(const Json& table, const char* name);
int64_t NumberIn(const Json& table, const char* name);
std::string TextIn(const Json& table, const char* name);

// Formats a value in Lua's syntax. If `name` is that of an address or a key, it uses hexadecimal.
std::string Render(const Json& value, const std::string& name = "");
// Like Render, but omits a handle's pointer, and an `each` list whose one item repeats the result.
std::string RenderResult(Json result);

// These serialise a value that is exchanged with the peer.
absl::StatusOr<std::string> Pack(const Json& value);
absl::StatusOr<Json> Unpack(const std::string& text);

}  // namespace encke::fabric
