#include "fabric/interpreter/lua_values.h"

namespace encke::fabric {
namespace {

constexpr int kMaxValues = 65536;

Json Convert(lua_State* lua, int index, int depth, int& values_left) {
  if (depth > kMaxDepth || --values_left < 0) {
    luaL_error(lua, "a table may be %d deep, with %d values", kMaxDepth, kMaxValues);
  }
  switch (lua_type(lua, index)) {
    case LUA_TNONE:
    case LUA_TNIL:
      return nullptr;
    case LUA_TBOOLEAN:
      return lua_toboolean(lua, index) != 0;
    case LUA_TNUMBER:
      return lua_isinteger(lua, index) != 0 ? Json(lua_tointeger(lua, index))
                                            : Json(lua_tonumber(lua, index));
    case LUA_TSTRING:
      return TextAt(lua, index);
    case LUA_TTABLE:
      break;
    default:
      luaL_error(lua, "a %s cannot be passed here", luaL_typename(lua, index));
  }
  luaL_checkstack(lua, 4, nullptr);
  const int table = lua_absindex(lua, index);
  // Sorted, because a Lua table has no order and a report should read the same each time.
  std::map<std::string, Json> fields;
  std::map<lua_Integer, Json> items;
  for (lua_pushnil(lua); lua_next(lua, table) != 0; lua_pop(lua, 1)) {
    Json value = Convert(lua, -1, depth + 1, values_left);
    if (lua_isinteger(lua, -2) != 0) {
      items[lua_tointeger(lua, -2)] = std::move(value);
    } else {
      fields[TextAt(lua, -2)] = std::move(value);
    }
  }
  if (items.empty()) return fields;
  if (!fields.empty() || items.begin()->first != 1 || items.rbegin()->first != std::ssize(items)) {
    luaL_error(lua, "a table must be a list without gaps, or have a name for each value");
  }
  Json list = Json::array();
  for (auto& [number, item] : items) list.push_back(std::move(item));
  return list;
}

}  // namespace

Json FromLua(lua_State* lua, int index) {
  int values_left = kMaxValues;
  return Convert(lua, index, 0, values_left);
}

void PushJson(lua_State* lua, const Json& value, bool from_peer) {
  luaL_checkstack(lua, 4, nullptr);
  if (value.is_number_integer()) return lua_pushinteger(lua, value.get<int64_t>());
  if (value.is_number()) return lua_pushnumber(lua, value.get<double>());
  if (value.is_boolean()) return lua_pushboolean(lua, value.get<bool>() ? 1 : 0);
  if (value.is_string()) return PushText(lua, value.get<std::string>());
  if (!value.is_structured()) return lua_pushnil(lua);
  lua_newtable(lua);
  lua_Integer count = 0;
  for (const auto& [key, item] : value.items()) {
    if (from_peer && key == kHandleKey) continue;
    value.is_array() ? lua_pushinteger(lua, ++count) : PushText(lua, key);
    PushJson(lua, item, from_peer);
    lua_rawset(lua, -3);
  }
}

std::string TextAt(lua_State* lua, int index) {
  size_t length = 0;
  const char* bytes = luaL_tolstring(lua, index, &length);
  std::string text(bytes, length);
  lua_pop(lua, 1);
  return text;
}

void PushText(lua_State* lua, const std::string& text) {
  lua_pushlstring(lua, text.data(), text.size());
}

}  // namespace encke::fabric
