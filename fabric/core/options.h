// The options of `encke fabric run` and `encke fabric shell`, and the loading of scripts.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace encke::fabric {

struct Options {
  bool shell = false;
  std::vector<std::string> scripts;
  std::vector<std::string> only;
  std::map<std::string, std::string> settings;
  std::string listen;
  std::string connect;
  std::string address;
  std::string junit;
  absl::Duration timeout = absl::Seconds(5);
  absl::Duration case_timeout = absl::Minutes(2);
  bool both = false;
  bool strict = false;
  bool list = false;
  bool json = false;
};

// `encke` has parsed the command line, and passes "run" or "shell", then FLAG=VALUE for each flag.
absl::StatusOr<Options> ParseOptions(std::span<char*> arguments);

// Where the shipped scripts and their libraries are.
std::filesystem::path ShippedScripts();

struct Script {
  // The file's name without .lua.
  std::string name;
  std::filesystem::path path;
  std::string source;
};

// Each name is a Lua file, a folder of Lua files, or the name of a shipped script or suite.
absl::StatusOr<std::vector<Script>> ReadScripts(const std::vector<std::string>& names);

}  // namespace encke::fabric
