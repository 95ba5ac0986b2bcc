// `encke cluster` shows the brokers, their leader and etcd's members.
#include "cli/commands/common.h"

namespace encke::cli {
namespace {

// A broker that cannot reach etcd has no copy of the tuples, and so knows no term.
bool KnowsTuples(const v1::ClusterState& state) { return state.term() > 0; }

std::string ClusterText(const v1::ClusterState& state) {
  std::string text =
      state.pool().empty() ? "One broker on SQLite" : "Pool " + OneLine(state.pool()) + " on etcd";
  if (KnowsTuples(state)) {
    absl::StrAppend(&text, ", in term ", state.term(), ". Its tuples take ",
                    FormatBytes(state.space_bytes()), " of ", FormatBytes(state.capacity_bytes()));
  }
  text += ".\n";
  if (state.mirrored_buffers() > 0) {
    absl::StrAppend(&text,
                    "On two nodes or more: ", state.mirrored_buffers() - state.exposed_buffers(),
                    " of ", Counted(state.mirrored_buffers(), "large buffer"), ".\n");
  }
  if (!state.outage().empty()) {
    absl::StrAppend(&text, "It takes no jobs: ", OneLine(state.outage()), ".\n");
  }
  if (!state.etcd_warning().empty()) {
    absl::StrAppend(&text, "Warning: ", OneLine(state.etcd_warning()), ".\n");
  }
  std::vector<Row> brokers = {{"BROKER", "ROLE", "VERSION", "DISK"}};
  for (const v1::ClusterState::Broker& broker : state.brokers()) {
    brokers.push_back({broker.address(), broker.leader() ? "leader" : "follower", broker.version(),
                       broker.disk_full() ? "full" : "has room"});
  }
  std::vector<Row> members = {{"ETCD", "ROLE", "VERSION", "SIZE", "STATE"}};
  for (const v1::ClusterState::EtcdMember& member : state.etcd()) {
    const bool answered = !member.version().empty();
    const char* role = member.leader() ? "leader" : "follower";
    members.push_back({member.url(), answered ? role : "-", OrDash(member.version()),
                       answered ? FormatBytes(member.size_bytes()) : "-",
                       member.fault().empty() ? "well" : member.fault()});
  }
  for (const std::vector<Row>& rows : {brokers, members}) {
    if (rows.size() > 1) absl::StrAppend(&text, "\n", FormatTable(rows));
  }
  return text;
}

std::string ClusterJson(const v1::ClusterState& state) {
  Json leader;
  const auto broker_object = [&](const v1::ClusterState::Broker& broker) {
    if (broker.leader()) leader = broker.address();
    return Json{{"address", broker.address()},
                {"leader", broker.leader()},
                {"version", broker.version()},
                {"disk_full", broker.disk_full()}};
  };
  const auto member_object = [](const v1::ClusterState::EtcdMember& member) {
    return Json{{"url", member.url()},
                {"leader", member.leader()},
                {"fault", OrNull(member.fault())},
                {"version", OrNull(member.version())},
                {"size_bytes", member.version().empty() ? Json() : Json(member.size_bytes())}};
  };
  const auto if_known = [&](uint64_t figure) { return KnowsTuples(state) ? Json(figure) : Json(); };
  const Json members = ListOf(state.brokers(), broker_object);
  return Dump({{"store", state.pool().empty() ? "sqlite" : "etcd"},
               {"pool", OrNull(state.pool())},
               {"term", if_known(state.term())},
               {"leader", leader},
               {"outage", OrNull(state.outage())},
               {"members", members},
               {"etcd", ListOf(state.etcd(), member_object)},
               {"etcd_warning", OrNull(state.etcd_warning())},
               {"space_bytes", if_known(state.space_bytes())},
               {"capacity_bytes", if_known(state.capacity_bytes())},
               {"mirrored_buffers", if_known(state.mirrored_buffers())},
               {"exposed_buffers", if_known(state.exposed_buffers())}});
}

Outcome ShowCluster(const CommonFlags& common) {
  ENCKE_ASSIGN(const v1::ClusterState state, client::DescribeCluster(ClientOptions(common)));
  Print(common.json ? ClusterJson(state) : ClusterText(state));
  return state.outage().empty() ? ExitStatus::kDone : ExitStatus::kFailed;
}

}  // namespace

void AddClusterCommand(Syntax& program) {
  program.Command("cluster", "Show the brokers, their leader and etcd's members", ShowCluster);
}

}  // namespace encke::cli
