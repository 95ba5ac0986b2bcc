// `encke broker` runs a broker, and its web page if asked. `encke up` uses these parts of it.
#pragma once

#include <filesystem>
#include <memory>

#include "broker/broker.h"
#include "broker/web/site.h"
#include "cli/input/daemon_flags.h"

namespace encke::cli {

struct BrokerFlags {
  Words listen;
  OptionalText store_port;
  OptionalText authority;
  bool trusted_fabric = false;
  OptionalText retain_age;
  OptionalText retain_records;
  OptionalText retain_buffers;
  OptionalText retain_silent;

  OptionalText etcd;
  OptionalText pool;
  OptionalText advertise;
  OptionalText etcd_quota;
  OptionalText etcd_ca;
  OptionalText etcd_cert;
  OptionalText etcd_key;

  OptionalText web;
  OptionalText web_cert;
  OptionalText web_key;
};

void DefineBrokerFlags(Syntax& command, BrokerFlags& flags);

absl::StatusOr<broker::Options> BrokerOptions(const CommonFlags& common, const DaemonFlags& daemon,
                                              const BrokerFlags& flags,
                                              const std::filesystem::path& state,
                                              const Limits& limits);

struct RunningBroker {
  // Declared first so that it is destroyed after the broker, when its calls end at once.
  std::unique_ptr<broker::Site> site;
  std::unique_ptr<broker::Broker> broker;
};

absl::StatusOr<RunningBroker> StartBroker(const CommonFlags& common, const BrokerFlags& flags,
                                          const broker::Options& options);

}  // namespace encke::cli
