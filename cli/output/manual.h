// Generates the man page and the completion script for bash from the commands' declarations.
#pragma once

#include <CLI/CLI.hpp>

namespace encke::cli {

// The help's title for the flags that all commands have. The man page lists those only once.
inline constexpr char kCommonSection[] = "Connection and output";

std::string ManPage(const CLI::App& program);
std::string BashCompletion(const CLI::App& program);

}  // namespace encke::cli
