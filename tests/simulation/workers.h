// A worker's real session, membership and assignment table, with devices that only let time pass.
#pragma once

#include <deque>

#include "tests/simulation/program.h"
#include "worker/control/membership.h"

namespace encke::simulation {

class SimulatedWorker final : public Program {
 public:
  // `calm` tells whether the faults have stopped.
  SimulatedWorker(const std::string& name, const std::vector<rpc::Address>& brokers,
                  const bool& calm);

 private:
  struct Device {
    std::deque<std::shared_ptr<worker::Task>> queue;
    v1::Model model;
  };

  v1::Device Advert(const std::string& id) const;
  void Announce(uint64_t lease);
  void Enqueue(std::shared_ptr<worker::Task> task);
  void RunNext(const std::string& id);
  void Learn(const std::string& id, const v1::JobAssignment& assignment, double seconds);

  const worker::Options options_;
  const bool& calm_;
  std::map<std::string, Device> devices_;
  rpc::Loop loop_;
  worker::BrokerSession session_{loop_};
  worker::AssignmentTable assignments_{session_};
  std::unique_ptr<worker::Membership> membership_;
};

}  // namespace encke::simulation
