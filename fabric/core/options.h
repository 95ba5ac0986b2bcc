// What `encke fabric run` and `encke fabric shell` ask of the tester.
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

// `encke` has parsed the command line. It passes "run" or "shell", and then FLAG=VALUE for each.
absl::StatusOr<Options> ParseOptions(std::span<char*> words);

// Where the shipped scripts and their libraries are.
std::filesystem::path ShippedScripts();

struct Script {
  // The file's name without .lua.
  std::string name;
  std::filesystem::path path;
  std::string source;
};

// A name is a file, a folder of them, or else a shipped script or suite.
absl::StatusOr<std::vector<Script>> ReadScripts(const std::vector<std::string>& names);

}  // namespace encke::fabric
