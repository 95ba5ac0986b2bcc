// Remembers the buffers that a device's latest jobs produced, for the jobs queued behind them.
#pragma once

#include <deque>
#include <string>

#include "encke/v1/job.pb.h"

namespace encke::worker {

class RecentProducts {
 public:
  // Call for each attempt that succeeds.
  void Note(const v1::Request& request, const v1::Report& report);
  // Fills in the inputs that did not exist yet when the job was assigned, in the assignment and in
  // the report. Returns false if one of them was not produced on this device.
  bool Resolve(v1::JobAssignment& assignment, v1::Report& report) const;

 private:
  struct Product {
    std::string user;
    std::string id;
    // As in Report.products.
    v1::Array array;
  };

  // Newest first.
  std::deque<Product> products_;
};

}  // namespace encke::worker
