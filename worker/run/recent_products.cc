#include "worker/run/recent_products.h"

#include <algorithm>

namespace encke::worker {
namespace {

// Those of a full queue of jobs with several outputs each.
constexpr size_t kRememberedProducts = 512;

}  // namespace

void RecentProducts::Note(const v1::Request& request, const v1::Report& report) {
  for (int i = 0; i < report.products_size(); ++i) {
    made_.push_front({request.user(), request.products(i).buffer(), report.products(i)});
    if (made_.size() > kRememberedProducts) made_.pop_back();
  }
}

bool RecentProducts::Resolve(v1::JobAssignment& assignment, v1::Report& report) const {
  for (v1::BufferLocations& input : *assignment.mutable_inputs()) {
    v1::Array& array = *input.mutable_array();
    if (!array.has_pooled()) continue;
    const auto made = std::ranges::find_if(made_, [&](const Made& one) {
      return one.id == array.pooled() && one.user == assignment.request().user() &&
             one.array.size_bytes() == array.size_bytes();
    });
    if (made == made_.end()) return false;
    (*report.mutable_foreseen())[made->id] = made->array.buffer();
    array.set_buffer(made->array.buffer());
    array.set_checksum(made->array.checksum());
  }
  return true;
}

}  // namespace encke::worker
