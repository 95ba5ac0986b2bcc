#include "kernels/port/to_opencl/duplicate_threads.h"

#include "absl/strings/str_join.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::to_opencl {

std::string EndDuplicateThreads(Effects& effects, const clang::FunctionDecl& kernel) {
  if (effects.Of(kernel).has_barrier) return "";
  std::map<unsigned, std::string> unseen = {{1, "get_local_id(1)"}, {2, "get_local_id(2)"}};
  const ReachableCode reach = FindReachableCode({&kernel});
  for (const Node& node : reach.nodes) {
    const auto* ref = dyn_cast<clang::DeclRefExpr>(node.statement);
    if (ref == nullptr || !IsBuiltIn(*ref->getDecl())) continue;
    const std::string name = ref->getDecl()->getNameAsString();
    if (MatchesPattern(name, "atomic* printf __threadfence*")) return "";
    if (name != "threadIdx") continue;
    const auto* member = node.parent != Node::kRoot
                             ? dyn_cast<clang::MemberExpr>(reach.nodes[node.parent].statement)
                             : nullptr;
    const auto* axis =
        member != nullptr ? dyn_cast<clang::FieldDecl>(member->getMemberDecl()) : nullptr;
    if (axis == nullptr) return "";
    unseen.erase(axis->getFieldIndex());
  }
  if (unseen.empty()) return "";
  const auto query = [](std::string* text, const auto& axis) { *text += axis.second; };
  return absl::StrCat("if (", absl::StrJoin(unseen, " | ", query), ") return;");
}

}  // namespace encke::kernels::to_opencl
