#include "fabric/interpreter/interpreter.h"

#include "base/status.h"
#include "base/unique_handle.h"
#include "fabric/commands/registry.h"
#include "fabric/interpreter/lua_values.h"

namespace encke::fabric {
namespace {

constexpr int kMaxStackFrames = 8;
constexpr char kPrelude[] = "prelude.lua";

using LuaState = UniqueHandle<lua_State, lua_close>;

int Load(lua_State* lua, const Script& script) {
  const std::string chunk = "@" + script.path.filename().string();
  return luaL_loadbufferx(lua, script.source.data(), script.source.size(), chunk.c_str(), "t");
}

// Lua is built as C++, so its errors are exceptions and run destructors.
class Interpreter {
 public:
  Interpreter(const Options& options, const Side& side, ScriptHost& host)
      : side_(side), host_(host) {
    env_.address_is_given = !options.address.empty();
    env_.address = env_.address_is_given ? options.address : side.address;
    env_.timeout = options.timeout;
    for (const auto& [name, text] : options.settings) {
      const bool is_number = lua_stringtonumber(lua_.get(), text.c_str()) != 0;
      env_.settings[name] = is_number ? FromLua(lua_.get(), -1) : Json(text);
      lua_settop(lua_.get(), 0);
    }
  }

  // Calls one of the functions that the prelude returns. `push` pushes and counts its arguments.
  Outcome Enter(const char* function, const std::function<int(lua_State*)>& push) {
    lua_State* lua = lua_.get();
    outcome_.Clear();
    std::function<void()> body = [&] {
      if (lua_getfield(lua, LUA_REGISTRYINDEX, kPrelude) == LUA_TNIL) LoadPrelude();
      lua_getfield(lua, -1, function);
      lua_call(lua, push(lua), 0);
    };
    lua_settop(lua, 0);
    PushMethod<&Interpreter::OnError>();
    lua_pushcfunction(lua, [](lua_State* inner) {
      (*static_cast<std::function<void()>*>(lua_touserdata(inner, 1)))();
      return 0;
    });
    lua_pushlightuserdata(lua, &body);
    // Lua does not call the error handler when it runs out of memory.
    if (const int status = lua_pcall(lua, 1, 0, 1); status != LUA_OK && status != LUA_ERRRUN) {
      outcome_.add_failures()->set_detail(TextAt(lua, -1));
    }
    return outcome_;
  }

 private:
  using Method = int (Interpreter::*)(lua_State*);

  // Pushes a method as a Lua function. The method gets the caller's state, as a coroutine needs.
  template <Method method>
  void PushMethod(lua_Integer detail = 0) {
    lua_pushlightuserdata(lua_.get(), this);
    lua_pushinteger(lua_.get(), detail);
    const auto relay = [](lua_State* lua) {
      return (static_cast<Interpreter*>(lua_touserdata(lua, lua_upvalueindex(1)))->*method)(lua);
    };
    lua_pushcclosure(lua_.get(), relay, 2);
  }

  template <Method method>
  void AddNative(const char* name) {
    PushMethod<method>();
    lua_setfield(lua_.get(), -2, name);
  }

  // Runs the prelude, and leaves the table of functions that it returns on the stack.
  void LoadPrelude() {
    lua_State* lua = lua_.get();
    luaL_openlibs(lua);
    if (luaL_loadfilex(lua, (ShippedScripts() / "lib" / kPrelude).c_str(), "t") != LUA_OK) {
      lua_error(lua);
    }
    PushJson(
        lua,
        {{"settings", env_.settings}, {"role", side_.role}, {"library", ShippedScripts() / "lib"}});
    AddNative<&Interpreter::Output>("say");
    AddNative<&Interpreter::Record>("record");
    AddNative<&Interpreter::Skip>("skip");
    AddNative<&Interpreter::Departure>("departure");
    AddNative<&Interpreter::Check>("check");
    AddNative<&Interpreter::Rendezvous>("meet");
    AddNative<&Interpreter::NeedPeer>("need_peer");
    AddNative<&Interpreter::Seconds>("now");
    AddNative<&Interpreter::Show>("show");
    AddNative<&Interpreter::ShowHelp>("help");
    AddNative<&Interpreter::FindHandle>("handle");
    AddNative<&Interpreter::Report>("report");
    lua_newtable(lua);
    for (const Command& command : AllCommands()) {
      PushMethod<&Interpreter::RunCommand>(&command - AllCommands().data());
      lua_setfield(lua, -2, command.name);
    }
    lua_call(lua, 2, 1);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, LUA_REGISTRYINDEX, kPrelude);
  }

  static Failure FailureAt(lua_State* lua, const std::string& call) {
    Failure failure;
    failure.set_call(call);
    lua_Debug frame;
    for (int level = 0;
         failure.lines_size() < kMaxStackFrames && lua_getstack(lua, level, &frame) != 0; ++level) {
      lua_getinfo(lua, "Sl", &frame);
      const std::string_view file = frame.source;
      if (frame.currentline <= 0 || !file.starts_with('@') || file.ends_with(kPrelude)) continue;
      failure.add_lines(absl::StrCat(std::string(file.substr(file.find_last_of("@/") + 1)), ":",
                                     frame.currentline));
    }
    return failure;
  }

  // Raises the failure as a Lua error. A script that catches the error sees only its text.
  int Raise(lua_State* lua, Failure failure) {
    raised_text_ = absl::StrCat(
        failure.call(), failure.arguments(), ": ",
        failure.expected().empty()
            ? failure.detail()
            : absl::StrCat("expected ", failure.expected(), ", got ", failure.actual()));
    raised_ = std::move(failure);
    PushText(lua, raised_text_);
    return lua_error(lua);
  }

  int OnError(lua_State* lua) {
    const std::string text = TextAt(lua, 1);
    if (!outcome_.skipped().empty()) return 0;
    Failure& failure = *outcome_.add_failures() =
        text == raised_text_ ? raised_ : FailureAt(lua, "");
    if (text != raised_text_) failure.set_detail(text);
    return 0;
  }

  int RunCommand(lua_State* lua) {
    const Command& command = AllCommands()[lua_tointeger(lua, lua_upvalueindex(2))];
    Failure failure = FailureAt(lua, command.name);
    const Json given = lua_isnoneornil(lua, 1) ? Json::object() : FromLua(lua, 1);
    if (!given.is_object() || given.contains(kHandleKey) || lua_gettop(lua) > 1) {
      failure.set_detail(absl::StrCat("its arguments go by name, as in ", command.name,
                                      "{parameter=value}; `help ", command.name, "` lists them"));
      return Raise(lua, std::move(failure));
    }
    Call call(env_, given, [&](const std::string& arguments) {
      failure.set_arguments(arguments);
      host_.SetCurrentCall(&failure);
    });
    command.run(call);
    host_.SetCurrentCall(nullptr);
    if (!call.status().ok()) {
      failure.set_detail(std::string(call.status().message()));
      return Raise(lua, std::move(failure));
    }
    if (const std::optional<Mismatch>& mismatch = call.mismatch()) {
      failure.set_expected(mismatch->expected);
      failure.set_actual(mismatch->actual);
      if (call.result().size() > 1) failure.set_detail(RenderResult(call.result()));
      return Raise(lua, std::move(failure));
    }
    PushJson(lua, call.result());
    return 1;
  }

  int Output(lua_State* lua) {
    Outcome part;
    part.add_output(TextAt(lua, 1));
    host_.Report(part);
    return 0;
  }

  int Record(lua_State* lua) {
    Outcome part;
    Outcome::Measurement& measurement = *part.add_measurements();
    measurement.set_name(luaL_checkstring(lua, 1));
    measurement.set_value(luaL_checknumber(lua, 2));
    measurement.set_unit(luaL_optstring(lua, 3, ""));
    host_.Report(part);
    return 0;
  }

  int Skip(lua_State* lua) {
    const std::string why = luaL_checkstring(lua, 1);
    luaL_argcheck(lua, !why.empty(), 1, "a skip needs its reason");
    outcome_.set_skipped(why);
    return lua_error(lua);
  }

  int Departure(lua_State* lua) {
    const Json given = FromLua(lua, 1);
    Outcome part;
    Failure& known = *part.add_departures();
    known.set_call(TextIn(given, "call"));
    known.set_actual(TextIn(given, "actual"));
    known.set_departure(TextIn(given, "why"));
    luaL_argcheck(lua,
                  !known.call().empty() && !known.actual().empty() && !known.departure().empty(), 1,
                  "it needs call, actual and why");
    host_.Report(part);
    return 0;
  }

  int Check(lua_State* lua) {
    const Json actual = FromLua(lua, 2);
    const Json expected = lua_gettop(lua) < 3 ? Json(true) : FromLua(lua, 3);
    if (actual == expected) return 0;
    Failure failure = FailureAt(lua, "check");
    failure.set_arguments(absl::StrCat("(", Render(TextAt(lua, 1)), ")"));
    failure.set_expected(Render(expected));
    failure.set_actual(Render(actual));
    return Raise(lua, std::move(failure));
  }

  int NeedPeer(lua_State* lua) {
    if (!side_.role.empty()) return 0;
    outcome_.set_needs_peer(true);
    PushText(lua, absl::StrCat("this ", kNeedsPeer));
    return lua_error(lua);
  }

  int Rendezvous(lua_State* lua) {
    NeedPeer(lua);
    Failure failure = FailureAt(lua, luaL_checkstring(lua, 1));
    const std::string label = lua_isnoneornil(lua, 2) ? "" : Render(TextAt(lua, 2));
    failure.set_arguments("(" + label + ")");
    absl::StatusOr<std::string> other = Pack(FromLua(lua, 3));
    host_.SetCurrentCall(&failure);
    if (other.ok()) other = host_.Rendezvous(failure.call() + failure.arguments(), *other);
    host_.SetCurrentCall(nullptr);
    const absl::StatusOr<Json> value = other.ok() ? Unpack(*other) : other.status();
    if (!value.ok()) {
      failure.set_detail(std::string(value.status().message()));
      return Raise(lua, std::move(failure));
    }
    PushJson(lua, *value, /*from_peer=*/true);
    return 1;
  }

  int Seconds(lua_State* lua) {
    lua_pushnumber(lua, SecondsSince(start_));
    return 1;
  }

  int Show(lua_State* lua) {
    PushText(lua, RenderResult(FromLua(lua, 1)));
    return 1;
  }

  int ShowHelp(lua_State* lua) {
    const absl::StatusOr<std::string> text = Help(luaL_optstring(lua, 1, ""));
    PushText(lua, text.ok() ? *text : std::string(text.status().message()));
    return text.ok() ? 1 : lua_error(lua);
  }

  int FindHandle(lua_State* lua) {
    const Handle* handle = env_.handles.Find(FromLua(lua, 1));
    PushJson(lua, handle != nullptr ? handle->fields : Json());
    return 1;
  }

  // The prelude calls this last, with the names of the cases, or with what the prompt needs.
  int Report(lua_State* lua) {
    const Json facts = FromLua(lua, 1);
    for (const Json& name : Field(facts, "cases")) outcome_.add_cases(name.get<std::string>());
    for (const Json& name : Field(facts, "names")) outcome_.add_names(name.get<std::string>());
    if (facts.contains("names")) {
      for (const std::string& name : env_.handles.LiveNames()) outcome_.add_names(name);
    }
    outcome_.set_incomplete(facts.contains("incomplete"));
    return 0;
  }

  const Side side_;
  ScriptHost& host_;
  const absl::Time start_ = Now();
  Environment env_;
  const LuaState lua_{luaL_newstate()};
  Outcome outcome_;
  Failure raised_;
  std::string raised_text_;
};

// Never destroyed: a device may still write to the script's buffers, or the peer need its queues.
Interpreter& LeakedInterpreter(const Options& options, const Side& side, ScriptHost& host) {
  static Interpreter& interpreter = *new Interpreter(options, side, host);
  return interpreter;
}

}  // namespace

absl::Status CheckSyntax(const Script& script) {
  const LuaState lua(luaL_newstate());
  return Load(lua.get(), script) == LUA_OK ? absl::OkStatus() : Invalid(TextAt(lua.get(), -1));
}

Outcome RunScript(const Script& script, std::optional<int> number, const Options& options,
                  const Side& side, ScriptHost& host) {
  return LeakedInterpreter(options, side, host).Enter("run", [&](lua_State* lua) {
    if (Load(lua, script) != LUA_OK) lua_error(lua);
    PushText(lua, std::filesystem::absolute(script.path).parent_path());
    PushJson(lua, number ? Json(*number + 1) : Json());
    return 3;
  });
}

std::function<Outcome(const std::string&)> OpenPrompt(const Options& options, const Side& side,
                                                      ScriptHost& host) {
  return [&interpreter = LeakedInterpreter(options, side, host)](const std::string& line) {
    return interpreter.Enter("evaluate", [&](lua_State* lua) {
      PushText(lua, line);
      return 1;
    });
  };
}

}  // namespace encke::fabric
