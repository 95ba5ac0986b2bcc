#include "fabric/core/handles.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace encke::fabric {

Handle& Handles::Add(const std::string& kind, std::string name, void* pointer) {
  if (name.empty()) name = absl::StrCat(kind, ++counts_[kind]);
  by_name_[name] = all_.size();
  Json fields = {
      {kHandleKey, all_.size()}, {"name", name}, {"pointer", reinterpret_cast<intptr_t>(pointer)}};
  return all_.emplace_back(Handle{kind, std::move(name), pointer, std::move(fields)});
}

Handle* Handles::Find(const Json& reference) {
  if (reference.is_string()) {
    const auto found = by_name_.find(reference.get<std::string>());
    return found == by_name_.end() ? nullptr : &all_[found->second];
  }
  const std::optional<int64_t> index = WholeNumber(Field(reference, kHandleKey));
  return index && static_cast<size_t>(*index) < all_.size() ? &all_[*index] : nullptr;
}

Handle* Handles::LatestLive(absl::FunctionRef<bool(const Handle&)> matches) {
  const auto found = std::find_if(all_.rbegin(), all_.rend(),
                                  [&](const Handle& one) { return one.live && matches(one); });
  return found == all_.rend() ? nullptr : &*found;
}

Handle* Handles::LatestLive(const char* kind) {
  return LatestLive([&](const Handle& one) { return one.kind == kind; });
}

Handle* Handles::LiveAt(const void* pointer) {
  return LatestLive([&](const Handle& one) { return one.pointer == pointer; });
}

std::vector<std::string> Handles::LiveNames() const {
  std::vector<std::string> names;
  for (const auto& [name, index] : by_name_) {
    if (all_[index].live) names.push_back(name);
  }
  return names;
}

}  // namespace encke::fabric
