#include "broker/api/rail_diagnosis.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace encke::broker {
namespace {

using Trial = v1::RailTrial;
using SurveyedAddress = v1::RailSurvey::Address;

// These errors show that the other host answered. A path that drops packets gives none of them.
constexpr std::array kSignsOfAnswer = {"Connection refused", "Connection reset", "Broken pipe",
                                       "closed the connection", "another node answers"};

struct Diagnosis {
  Trial::Cause cause;
  std::string advice;
};

const SurveyedAddress* AddressIn(const v1::RailSurvey& survey, const std::string& ip) {
  const auto found = std::ranges::find(survey.addresses(), ip, &SurveyedAddress::ip);
  return found == survey.addresses().end() ? nullptr : &*found;
}

std::optional<Diagnosis> FaultAt(const v1::RailSurvey& survey, const SurveyedAddress* address) {
  if (address == nullptr || address->up() || address->advertised()) return std::nullopt;
  if (address->interface().empty()) {
    return Diagnosis{Trial::NO_ADDRESS,
                     absl::StrCat("no interface of ", survey.worker(), " has ", address->ip(),
                                  " any longer; add it again, or change --data-listen")};
  }
  return Diagnosis{Trial::PORT_DOWN,
                   absl::StrCat(address->interface(), " of ", survey.worker(),
                                " is down; see to its cable, its switch and `ip link`")};
}

std::optional<Diagnosis> FaultOfAnEnd(const v1::RailSurvey& from, const v1::RailSurvey& to,
                                      const Trial& trial) {
  if (to.addresses().empty()) {
    return Diagnosis{Trial::NO_ADDRESS,
                     absl::StrCat(to.worker(), " serves no IP address; give it --data-listen")};
  }
  if (std::ranges::all_of(to.addresses(), &SurveyedAddress::loopback) &&
      !std::ranges::all_of(from.addresses(), &SurveyedAddress::loopback)) {
    return Diagnosis{Trial::NO_ADDRESS,
                     absl::StrCat(to.worker(),
                                  " serves only on loopback, which other hosts cannot "
                                  "reach; give it another --data-listen")};
  }
  if (auto fault = FaultAt(to, AddressIn(to, trial.address()))) return fault;
  if (!trial.local_address().empty()) return FaultAt(from, AddressIn(from, trial.local_address()));
  // An address that no interface has any longer has no subnet, so it may be the missing route.
  for (const SurveyedAddress& address : from.addresses()) {
    if (address.interface().empty() && !address.advertised()) return FaultAt(from, &address);
  }
  return std::nullopt;
}

std::optional<Diagnosis> FaultOfRdma(const v1::RailSurvey& from, const v1::RailSurvey& to,
                                     const Trial& trial) {
  // Both ends' errors arrive as text.
  const std::string& failure = trial.failure();
  const v1::RailSurvey& end = absl::StrContains(failure, "on the node") ? to : from;
  if (end.has_memlock_limit_bytes() && absl::StrContains(failure, "ulimit -l")) {
    return Diagnosis{
        Trial::MEMLOCK,
        absl::StrCat(end.worker(), " may lock only ", FormatBytes(end.memlock_limit_bytes()),
                     "; give it ulimit -l unlimited, or LimitMEMLOCK=infinity")};
  }
  if (trial.working_mtu() != 0) {
    return Diagnosis{Trial::MTU,
                     absl::StrCat("RDMA passes only with an MTU of ", trial.working_mtu(),
                                  " or less; raise that of the switches between them, or lower "
                                  "that of both interfaces")};
  }
  if (!absl::StrContains(failure, "no RDMA device") && !absl::StrContains(failure, " is down")) {
    return std::nullopt;
  }
  for (const std::string& port : end.unusable_ports()) {
    if (port.ends_with(" is down")) {
      return Diagnosis{Trial::PORT_DOWN,
                       absl::StrCat("on ", end.worker(), ", ", port, "; see `rdma link`")};
    }
  }
  return Diagnosis{Trial::NO_ADDRESS,
                   absl::StrCat("no RDMA device of ", end.worker(),
                                " has an address on that network; give one an address there")};
}

Diagnosis FaultBetween(const v1::RailSurvey& from, const v1::RailSurvey& to, const Trial& trial) {
  const auto mentions = [&](const char* words) {
    return absl::StrContains(trial.failure(), words);
  };
  if (trial.transport() == v1::Traffic::SHM || std::ranges::any_of(kSignsOfAnswer, mentions)) {
    return {Trial::WORKER, absl::StrCat("its host answers, but ", to.worker(),
                                        " has stopped or is stuck, unless a firewall rejects the "
                                        "port or its --data-advertise is wrong; see its log")};
  }
  if (trial.bytes_per_second() > 0) {
    return {Trial::NETWORK,
            "it worked and then stopped; see the counters of errors of both "
            "ports, and of the switches between them"};
  }
  if (trial.round_trip_seconds() == 0) {
    return {Trial::NETWORK,
            absl::StrCat("both ends look well; see to the route and firewalls between them",
                         trial.transport() == v1::Traffic::RDMA ? ", and to UDP port 4791" : "")};
  }
  const SurveyedAddress* near = AddressIn(from, trial.local_address());
  const SurveyedAddress* far = AddressIn(to, trial.address());
  const std::string mtus = near == nullptr || far == nullptr
                               ? ""
                               : absl::StrCat(" (", near->mtu(), " on ", from.worker(), ", ",
                                              far->mtu(), " on ", to.worker(), ")");
  return {Trial::MTU, absl::StrCat("small messages pass and large ones do not; the switches "
                                   "between them must carry the interfaces' MTU",
                                   mtus)};
}

}  // namespace

void Diagnose(const v1::RailSurvey& from, const v1::RailSurvey& to, v1::RailTrial& trial) {
  if (trial.failure().empty()) return;
  std::optional<Diagnosis> found = FaultOfAnEnd(from, to, trial);
  if (!found && trial.transport() == v1::Traffic::RDMA) found = FaultOfRdma(from, to, trial);
  if (!found) found = FaultBetween(from, to, trial);
  trial.set_cause(found->cause);
  trial.set_advice(found->advice);
}

}  // namespace encke::broker
