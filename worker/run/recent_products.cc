#include "worker/run/recent_products.h"

#include <algorithm>

namespace encke::worker {

void RecentProducts::Note(const v1::Request& request, const v1::Report& report) {
  // Enough for a full queue of jobs with several outputs each.
  constexpr size_t kRememberedProducts = 512;
  for (int i = 0; i < report.products_size(); ++i) {
    products_.push_front({request.user(), request.products(i).buffer(), report.products(i)});
    if (products_.size() > kRememberedProducts) products_.pop_back();
  }
}

bool RecentProducts::Resolve(v1::JobAssignment& assignment, v1::Report& report) const {
  for (v1::BufferLocations& input : *assignment.mutable_inputs()) {
    v1::Array& array = *input.mutable_array();
    if (!array.has_pooled()) continue;
    const auto found = std::ranges::find_if(products_, [&](const Product& product) {
      return product.id == array.pooled() && product.user == assignment.request().user() &&
             product.array.size_bytes() == array.size_bytes();
    });
    if (found == products_.end()) return false;
    (*report.mutable_foreseen())[found->id] = found->array.buffer();
    array.set_buffer(found->array.buffer());
    array.set_checksum(found->array.checksum());
  }
  return true;
}

}  // namespace encke::worker
