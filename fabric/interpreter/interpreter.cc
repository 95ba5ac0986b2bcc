#include "fabric/interpreter/interpreter.h"

#include <memory>

#include "base/status.h"
#include "base/unique_handle.h"
#include "fabric/commands/common.h"
#include "fabric/interpreter/lua_values.h"

namespace encke::fabric {
namespace {

constexpr int kMaxLines = 8;
constexpr char kPrelude[] = "prelude.lua";

using LuaState = UniqueHandle<lua_State, lua_close>;

int Load(lua_State* lua, const Script& script) {
  const std::string chunk = "@" + script.path.filename().string();
  return luaL_loadbufferx(lua, script.source.data(), script.source.size(), chunk.c_str(), "t");
}

// Lua is built as C++, so its errors are exceptions and run destructors.
class Interpreter {
 public:
  Interpreter(const Options& options, const Seat& seat, Outside& outside)
      : seat_(seat), outside_(outside) {
    bench_.address_is_given = !options.address.empty();
    bench_.address = bench_.address_is_given ? options.address : seat.address;
    bench_.timeout = options.timeout;
    for (const auto& [name, text] : options.settings) {
      const bool is_number = lua_stringtonumber(lua_.get(), text.c_str()) != 0;
      bench_.settings[name] = is_number ? FromLua(lua_.get(), -1) : Json(text);
      lua_settop(lua_.get(), 0);
    }
  }

  // Calls one of the functions that the prelude returns, with what `push` pushes.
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
    // Lua calls no handler when it lacks memory.
    if (const int status = lua_pcall(lua, 1, 0, 1); status != LUA_OK && status != LUA_ERRRUN) {
      outcome_.add_failures()->set_detail(TextAt(lua, -1));
    }
    return outcome_;
  }

 private:
  using Method = int (Interpreter::*)(lua_State*);

  // A coroutine has a stack of its own, so each method takes the one that it is called on.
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

  // Leaves its table of functions on the stack.
  void LoadPrelude() {
    lua_State* lua = lua_.get();
    luaL_openlibs(lua);
    if (luaL_loadfilex(lua, (ShippedScripts() / "lib" / kPrelude).c_str(), "t") != LUA_OK) {
      lua_error(lua);
    }
    PushJson(lua, {{"settings", bench_.settings},
                   {"role", seat_.role},
                   {"library", ShippedScripts() / "lib"}});
    AddNative<&Interpreter::Say>("say");
    AddNative<&Interpreter::Record>("record");
    AddNative<&Interpreter::Skip>("skip");
    AddNative<&Interpreter::Departure>("departure");
    AddNative<&Interpreter::Check>("check");
    AddNative<&Interpreter::AddDevice>("meet");
    AddNative<&Interpreter::NeedPeer>("need_peer");
    AddNative<&Interpreter::Seconds>("now");
    AddNative<&Interpreter::Show>("show");
    AddNative<&Interpreter::Explain>("help");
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

  static Failure Here(lua_State* lua, const std::string& call) {
    Failure place;
    place.set_call(call);
    lua_Debug frame;
    for (int level = 0; place.lines_size() < kMaxLines && lua_getstack(lua, level, &frame) != 0;
         ++level) {
      lua_getinfo(lua, "Sl", &frame);
      const std::string_view file = frame.source;
      if (frame.currentline <= 0 || !file.starts_with('@') || file.ends_with(kPrelude)) continue;
      place.add_lines(absl::StrCat(std::string(file.substr(file.find_last_of("@/") + 1)), ":",
                                   frame.currentline));
    }
    return place;
  }

  // A script may catch it, and then sees it as text.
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
    Failure& failure = *outcome_.add_failures() = text == raised_text_ ? raised_ : Here(lua, "");
    if (text != raised_text_) failure.set_detail(text);
    return 0;
  }

  int RunCommand(lua_State* lua) {
    const Command& command = AllCommands()[lua_tointeger(lua, lua_upvalueindex(2))];
    Failure place = Here(lua, command.name);
    const Json given = lua_isnoneornil(lua, 1) ? Json::object() : FromLua(lua, 1);
    if (!given.is_object() || given.contains(kHandleKey) || lua_gettop(lua) > 1) {
      place.set_detail(absl::StrCat("its arguments go by name, as in ", command.name,
                                    "{parameter=value}; `help ", command.name, "` lists them"));
      return Raise(lua, std::move(place));
    }
    Call call(bench_, given, [&](const std::string& arguments) {
      place.set_arguments(arguments);
      outside_.Note(&place);
    });
    command.run(call);
    outside_.Note(nullptr);
    if (!call.status().ok()) {
      place.set_detail(std::string(call.status().message()));
      return Raise(lua, std::move(place));
    }
    if (const std::optional<Mismatch>& mismatch = call.mismatch()) {
      place.set_expected(mismatch->expected);
      place.set_actual(mismatch->actual);
      if (call.result().size() > 1) place.set_detail(RenderResult(call.result()));
      return Raise(lua, std::move(place));
    }
    PushJson(lua, call.result());
    return 1;
  }

  int Say(lua_State* lua) {
    Outcome part;
    part.add_output(TextAt(lua, 1));
    outside_.Tell(part);
    return 0;
  }

  int Record(lua_State* lua) {
    Outcome part;
    Outcome::Measurement& measurement = *part.add_measurements();
    measurement.set_name(luaL_checkstring(lua, 1));
    measurement.set_value(luaL_checknumber(lua, 2));
    measurement.set_unit(luaL_optstring(lua, 3, ""));
    outside_.Tell(part);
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
    outside_.Tell(part);
    return 0;
  }

  int Check(lua_State* lua) {
    const Json actual = FromLua(lua, 2);
    const Json expected = lua_gettop(lua) < 3 ? Json(true) : FromLua(lua, 3);
    if (actual == expected) return 0;
    Failure failure = Here(lua, "check");
    failure.set_arguments(absl::StrCat("(", Render(TextAt(lua, 1)), ")"));
    failure.set_expected(Render(expected));
    failure.set_actual(Render(actual));
    return Raise(lua, std::move(failure));
  }

  int NeedPeer(lua_State* lua) {
    if (!seat_.role.empty()) return 0;
    outcome_.set_needs_peer(true);
    PushText(lua, absl::StrCat("this ", kNeedsPeer));
    return lua_error(lua);
  }

  int AddDevice(lua_State* lua) {
    NeedPeer(lua);
    Failure place = Here(lua, luaL_checkstring(lua, 1));
    const std::string label = lua_isnoneornil(lua, 2) ? "" : Render(TextAt(lua, 2));
    place.set_arguments("(" + label + ")");
    absl::StatusOr<std::string> other = Pack(FromLua(lua, 3));
    outside_.Note(&place);
    if (other.ok()) other = outside_.AddDevice(place.call() + place.arguments(), *other);
    outside_.Note(nullptr);
    const absl::StatusOr<Json> value = other.ok() ? Unpack(*other) : other.status();
    if (!value.ok()) {
      place.set_detail(std::string(value.status().message()));
      return Raise(lua, std::move(place));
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

  int Explain(lua_State* lua) {
    const absl::StatusOr<std::string> text = Help(luaL_optstring(lua, 1, ""));
    PushText(lua, text.ok() ? *text : std::string(text.status().message()));
    return text.ok() ? 1 : lua_error(lua);
  }

  int FindHandle(lua_State* lua) {
    const Handle* handle = bench_.handles.Find(FromLua(lua, 1));
    PushJson(lua, handle != nullptr ? handle->fields : Json());
    return 1;
  }

  // From the prelude, at the end: the cases, or what the prompt must know.
  int Report(lua_State* lua) {
    const Json facts = FromLua(lua, 1);
    for (const Json& name : Field(facts, "cases")) outcome_.add_cases(name.get<std::string>());
    for (const Json& name : Field(facts, "names")) outcome_.add_names(name.get<std::string>());
    if (facts.contains("names")) {
      for (const std::string& name : bench_.handles.LiveNames()) outcome_.add_names(name);
    }
    outcome_.set_incomplete(facts.contains("incomplete"));
    return 0;
  }

  const Seat seat_;
  Outside& outside_;
  const absl::Time start_ = Now();
  Workbench bench_;
  const LuaState lua_{luaL_newstate()};
  Outcome outcome_;
  Failure raised_;
  std::string raised_text_;
};

// A device may still write to a script's buffers, and its peer still need its queues.
Interpreter& LastingInterpreter(const Options& options, const Seat& seat, Outside& outside) {
  static Interpreter& interpreter = *new Interpreter(options, seat, outside);
  return interpreter;
}

}  // namespace

absl::Status CheckSyntax(const Script& script) {
  const LuaState lua(luaL_newstate());
  return Load(lua.get(), script) == LUA_OK ? absl::OkStatus() : Invalid(TextAt(lua.get(), -1));
}

Outcome RunScript(const Script& script, std::optional<int> number, const Options& options,
                  const Seat& seat, Outside& outside) {
  return LastingInterpreter(options, seat, outside).Enter("run", [&](lua_State* lua) {
    if (Load(lua, script) != LUA_OK) lua_error(lua);
    PushText(lua, std::filesystem::absolute(script.path).parent_path());
    PushJson(lua, number ? Json(*number + 1) : Json());
    return 3;
  });
}

std::function<Outcome(const std::string&)> OpenPrompt(const Options& options, const Seat& seat,
                                                      Outside& outside) {
  return [&interpreter = LastingInterpreter(options, seat, outside)](const std::string& line) {
    return interpreter.Enter("evaluate", [&](lua_State* lua) {
      PushText(lua, line);
      return 1;
    });
  };
}

}  // namespace encke::fabric
