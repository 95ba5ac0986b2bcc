// What `encke fabric check` prints for people.
#pragma once

#include <string>

namespace encke::v1 {
class RailFindings;
}  // namespace encke::v1

namespace encke::cli {

// The workers' addresses, a matrix for each rail, and then each failure with its likely cause.
std::string RailsText(const v1::RailFindings& findings);

}  // namespace encke::cli
