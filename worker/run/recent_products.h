// What one device's latest jobs made, for the jobs that were queued behind them to read.
#pragma once

#include <deque>
#include <string>

#include "encke/v1/job.pb.h"

namespace encke::worker {

class RecentProducts {
 public:
  // For an attempt that succeeded.
  void Note(const v1::Request& request, const v1::Report& report);
  // Names the inputs that were yet to be made when the job was assigned, there and in the report.
  // False if one was not made here.
  bool Resolve(v1::JobAssignment& assignment, v1::Report& report) const;

 private:
  struct Product {
    std::string user;
    std::string id;
    // As in Report.
    v1::Array array;
  };

  // Newest first.
  std::deque<Product> products_;
};

}  // namespace encke::worker
