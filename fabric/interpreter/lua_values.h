// Converts between JSON values and values on Lua's stack.
#pragma once

// Not lua.hpp, which declares the C build's functions.
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#include "fabric/core/values.h"

namespace encke::fabric {

// Raises a Lua error for a function, or a table that is too deep or too large.
Json FromLua(lua_State* lua, int index);
// With `from_peer`, handles become plain tables, since they belong to another process.
void PushJson(lua_State* lua, const Json& value, bool from_peer = false);
std::string TextAt(lua_State* lua, int index);
void PushText(lua_State* lua, const std::string& text);

}  // namespace encke::fabric
