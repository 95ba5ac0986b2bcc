#include "kernels/reader/needs.h"

#include <algorithm>
#include <unordered_set>

#include "absl/strings/match.h"
#include "clang/AST/Expr.h"

namespace encke::kernels {
namespace {

constexpr const char* kGroupPrefixes[] = {
    "get_local_",    "get_enqueued_",    "get_group_", "get_num_",   "get_sub_group_",
    "get_max_sub_",  "work_group_",      "sub_group_", "intel_sub_", "async_work_group_",
    "__syncthreads", "__syncwarp",       "__shfl",     "__ballot",   "__all",
    "__any",         "__activemask",     "__match_",   "__reduce_",  "this_thread_block",
    "this_grid",     "coalesced_threads"};
constexpr const char* kGroupNames[] = {"barrier",  "__local",  "__shared__", "threadIdx",
                                       "blockIdx", "blockDim", "gridDim"};

void AddNeedsOfType(clang::QualType given, bool pointed_to, std::set<std::string>& needs) {
  if (given.isNull()) return;
  const clang::Type* type = given->getBaseElementTypeUnsafe();
  if (type->isPointerType() || type->isReferenceType()) {
    AddNeedsOfType(type->getPointeeType(), true, needs);
  } else if (const auto* vector = type->getAs<clang::VectorType>()) {
    AddNeedsOfType(vector->getElementType(), false, needs);
  } else if (type->isSpecificBuiltinType(clang::BuiltinType::Double)) {
    needs.insert("fp64");
  } else if (type->isHalfType() && !pointed_to) {
    // Every device can store halves, through vload_half and vstore_half.
    needs.insert("fp16");
  } else if (type->isImageType() || type->isSamplerT()) {
    needs.insert("images");
  } else if (const clang::RecordDecl* record = type->getAsRecordDecl()) {
    if (record->isInvalidDecl()) return;
    for (const clang::FieldDecl* field : record->fields()) {
      const clang::Type* base = field->getType()->getBaseElementTypeUnsafe();
      // A struct may point to itself.
      if (base->getPointeeType().isNull()) AddNeedsOfType(field->getType(), false, needs);
    }
  }
}

bool IsWideAtomic(const clang::FunctionDecl& function) {
  if (!absl::StartsWith(function.getNameAsString(), "atom_") &&
      !absl::StartsWith(function.getNameAsString(), "atomic_")) {
    return false;
  }
  if (function.param_empty() || !function.getParamDecl(0)->getType()->isPointerType()) return false;
  const clang::QualType target =
      function.getParamDecl(0)->getType()->getPointeeType().getAtomicUnqualifiedType();
  return target->isSpecificBuiltinType(clang::BuiltinType::Long) ||
         target->isSpecificBuiltinType(clang::BuiltinType::ULong);
}

// Finds the uses of CUDA's built-in variables that only work out a thread's place in the whole
// launch, or the launch's size. They come to the same however it is cut into blocks.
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

  // Each of these returns nothing unless the expression has its form.
  static Uses Variable(const clang::Expr* expression, const char* name, const char* axis) {
    const auto* member = llvm::dyn_cast<clang::MemberExpr>(expression->IgnoreParenCasts());
    if (member == nullptr || member->getMemberDecl()->getNameAsString() != axis) return {};
    const auto* base = llvm::dyn_cast<clang::DeclRefExpr>(member->getBase());
    if (base == nullptr || base->getDecl()->getNameAsString() != name) return {};
    return {base};
  }

  // `name` times blockDim.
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

// A literal such as 0.5 needs nothing: a device without fp64 takes it for a float.
std::set<std::string> NeedsOf(const Reach& reach) {
  std::set<std::string> needs;
  for (const clang::VarDecl* variable : reach.variables) {
    AddNeedsOfType(variable->getType(), false, needs);
  }
  for (const Node& node : reach.nodes) {
    if (llvm::isa<clang::ExplicitCastExpr, clang::CompoundLiteralExpr>(node.statement)) {
      AddNeedsOfType(llvm::cast<clang::Expr>(node.statement)->getType(), false, needs);
    }
    const auto* value = llvm::dyn_cast<clang::Expr>(node.statement);
    if (value != nullptr && !value->getType().isNull() && value->isPRValue() &&
        value->getType()->isHalfType()) {
      needs.insert("fp16");
    }
  }
  for (const clang::FunctionDecl* function : reach.functions) {
    const std::string name = function->getNameAsString();
    if (!IsBuiltIn(*function) || absl::StartsWith(name, "convert_")) {
      AddNeedsOfType(function->getReturnType(), false, needs);
    } else if (IsWideAtomic(*function)) {
      needs.insert("int64_atomics");
    }
  }
  return needs;
}

bool SeesGroups(const Reach& reach) {
  GlobalIndexFinder global_index;
  for (const Node& node : reach.nodes) {
    // Assembly can read any register.
    if (llvm::isa<clang::AsmStmt>(node.statement)) return true;
    global_index.Examine(*node.statement);
    const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(node.statement);
    if (use != nullptr && IsBuiltIn(*use->getDecl()) &&
        IsGroupWord(use->getDecl()->getNameAsString()) && !global_index.Covers(use)) {
      return true;
    }
  }
  return false;
}

bool IsGroupWord(absl::string_view word) {
  return std::ranges::count(kGroupNames, word) > 0 ||
         std::ranges::any_of(kGroupPrefixes,
                             [&](const char* prefix) { return absl::StartsWith(word, prefix); });
}

}  // namespace encke::kernels
