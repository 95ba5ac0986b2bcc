#include "cli/output/traffic.h"

#include "absl/strings/str_join.h"
#include "base/units.h"
#include "cli/output/words.h"

namespace encke::cli {

std::string TrafficText(const v1::Traffic& traffic) {
  std::string text = absl::StrJoin(traffic.rails(), ", ", [](std::string* line, const auto& rail) {
    absl::StrAppend(line, FormatBytes(rail.bytes()), " by ", NameOf(rail.transport()));
    if (!rail.address().empty()) absl::StrAppend(line, " (", rail.address(), ")");
  });
  if (traffic.failovers() == 0) return text;
  return absl::StrCat(text, "; ", Counted(traffic.failovers(), "failover"), ", ",
                      FormatBytes(traffic.resent_bytes()), " sent again, longest pause ",
                      FormatSeconds(traffic.longest_pause_seconds()));
}

Json WithTraffic(Json json, const v1::Traffic& traffic) {
  json["rails"] = ListOf(traffic.rails(), RailObject);
  json["failovers"] = traffic.failovers();
  json["resent_bytes"] = traffic.resent_bytes();
  json["longest_pause_seconds"] = traffic.longest_pause_seconds();
  return json;
}

Json RailObject(const v1::Traffic::Rail& rail) {
  return {{"transport", NameOf(rail.transport())},
          {"address", OrNull(rail.address())},
          {"bytes", rail.bytes()}};
}

}  // namespace encke::cli
