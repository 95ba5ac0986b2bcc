#pragma once

namespace encke::simulation {

// The objects that make up a simulated process. A crash destroys them.
class Program {
 public:
  virtual ~Program() = default;
};

}  // namespace encke::simulation
