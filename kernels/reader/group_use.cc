#include "kernels/reader/group_use.h"

#include <algorithm>
#include <unordered_set>

#include "clang/AST/Expr.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {
namespace {

// Finds the uses of CUDA's built-in variables that only compute a thread's global index or the
// global size. Those values do not depend on the block size.
class GlobalIndexFinder {
 public:
  void Examine(const clang::Stmt& statement) {
    const auto* operation = llvm::dyn_cast<clang::BinaryOperator>(&statement);
    if (operation == nullptr) return;
    for (const char* axis : {"x", "y", "z"}) {
      Accept({Factors(operation, "gridDim", axis)});
      if (operation->getOpcode() != clang::BO_Add) continue;
      const clang::Expr* left = operation->getLHS();
      const clang::Expr* right = operation->getRHS();
      Accept({Factors(left, "blockIdx", axis), Variable(right, "threadIdx", axis)});
      Accept({Factors(right, "blockIdx", axis), Variable(left, "threadIdx", axis)});
    }
  }

  bool Covers(const clang::Stmt* use) const { return covered_.contains(use); }

 private:
  using Uses = std::vector<const clang::Stmt*>;

  // Matches `name.axis`. Like Factors, returns no uses if the expression has another form.
  static Uses Variable(const clang::Expr* expression, const char* name, const char* axis) {
    const auto* member = llvm::dyn_cast<clang::MemberExpr>(expression->IgnoreParenCasts());
    if (member == nullptr || member->getMemberDecl()->getNameAsString() != axis) return {};
    const auto* base = llvm::dyn_cast<clang::DeclRefExpr>(member->getBase());
    if (base == nullptr || base->getDecl()->getNameAsString() != name) return {};
    return {base};
  }

  // Matches `name.axis * blockDim.axis`, in either order.
  static Uses Factors(const clang::Expr* expression, const char* name, const char* axis) {
    const auto* product = llvm::dyn_cast<clang::BinaryOperator>(expression->IgnoreParenCasts());
    if (product == nullptr || product->getOpcode() != clang::BO_Mul) return {};
    for (const auto& [first, second] : {std::pair(product->getLHS(), product->getRHS()),
                                        std::pair(product->getRHS(), product->getLHS())}) {
      const Uses count = Variable(first, name, axis);
      const Uses size = Variable(second, "blockDim", axis);
      if (!count.empty() && !size.empty()) return {count.front(), size.front()};
    }
    return {};
  }

  void Accept(std::initializer_list<Uses> parts) {
    if (std::ranges::any_of(parts, &Uses::empty)) return;
    for (const Uses& uses : parts) covered_.insert(uses.begin(), uses.end());
  }

  std::unordered_set<const clang::Stmt*> covered_;
};

}  // namespace

bool ObservesGroups(const ReachableCode& reach) {
  GlobalIndexFinder global_index;
  for (const Node& node : reach.nodes) {
    // Assembly can read any register.
    if (llvm::isa<clang::AsmStmt>(node.statement)) return true;
    global_index.Examine(*node.statement);
    const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(node.statement);
    if (use != nullptr && IsBuiltIn(*use->getDecl()) &&
        MatchesPattern(use->getDecl()->getNameAsString(), kGroupBuiltIns) &&
        !global_index.Covers(use)) {
      return true;
    }
  }
  return false;
}

}  // namespace encke::kernels
