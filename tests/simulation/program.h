#pragma once

namespace encke::simulation {

// What a process is made of. A crash destroys it.
class Program {
 public:
  virtual ~Program() = default;
};

}  // namespace encke::simulation
