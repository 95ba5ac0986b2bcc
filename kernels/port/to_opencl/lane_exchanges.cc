#include "kernels/port/to_opencl/lane_exchanges.h"

#include "kernels/reader/ast.h"

namespace encke::kernels::to_opencl {
namespace {

using Element = clang::ArraySubscriptExpr;

const Element* WrittenElement(const Stmt& statement) {
  const Expr* target = TargetOf(statement);
  return target != nullptr ? dyn_cast<Element>(target->IgnoreParens()) : nullptr;
}

bool IsSame(const clang::ASTContext& context, const Expr& first, const Expr& second) {
  const auto profile = [&](const Expr& expression) {
    llvm::FoldingSetNodeID id;
    expression.IgnoreParenImpCasts()->Profile(id, context, /*Canonical=*/false);
    return id;
  };
  return profile(first) == profile(second);
}

void AddElements(const Stmt& statement, std::vector<const Element*>& elements) {
  if (const auto* element = dyn_cast<Element>(&statement)) elements.push_back(element);
  for (const Stmt* child : ChildrenOf(statement)) AddElements(*child, elements);
}

// Whether it is like `*(a + i)`, with volatile memory.
bool IsVolatileAtOffset(const Stmt& statement) {
  const auto* access = dyn_cast<clang::UnaryOperator>(&statement);
  return access != nullptr && access->getOpcode() == clang::UO_Deref &&
         access->getType().isVolatileQualified() &&
         isa<clang::BinaryOperator>(access->getSubExpr()->IgnoreParenImpCasts());
}

class ExchangeFinder {
 public:
  ExchangeFinder(Effects& effects, const clang::FunctionDecl& kernel)
      : effects_(effects), context_(kernel.getASTContext()), code_(FindReachableCode({&kernel})) {}

  std::set<const Expr*> Run() && {
    MarkVolatileArrays();
    MarkRepeatedFolds();
    return std::move(found_);
  }

 private:
  bool IsSameArray(const Element& first, const Element& second) const {
    return IsSame(context_, *first.getBase(), *second.getBase());
  }

  // The indexes differ, and either have a variable in common or have none at all.
  bool AreRelated(const Expr& first, const Expr& second) {
    const auto& variables = effects_.Of(first).reads;
    const auto& others = effects_.Of(second).reads;
    return !IsSame(context_, first, second) &&
           (variables == others ||
            llvm::any_of(variables, [&](const auto* one) { return others.contains(one); }));
  }

  void MarkVolatileArrays() {
    std::vector<const Element*> written;
    std::vector<const Element*> all;
    for (const Node& node : code_.nodes) {
      if (!effects_.IsRun(*node.statement)) continue;
      if (IsVolatileAtOffset(*node.statement)) found_.insert(llvm::cast<Expr>(node.statement));
      const auto add = [](const Element* element, std::vector<const Element*>& list) {
        if (element != nullptr && element->getType().isVolatileQualified()) list.push_back(element);
      };
      add(WrittenElement(*node.statement), written);
      add(dyn_cast<Element>(node.statement), all);
    }
    for (const Element* target : written) {
      if (found_.contains(target)) continue;
      std::vector<const Element*> same = all;
      std::erase_if(same, [&](const Element* other) { return !IsSameArray(*target, *other); });
      const auto is_exchanged = [&](const Element* other) {
        return !llvm::is_contained(written, other) &&
               AreRelated(*target->getIdx(), *other->getIdx());
      };
      if (llvm::any_of(same, is_exchanged)) found_.insert(same.begin(), same.end());
    }
  }

  // If the statement is like `a[i] += a[i + 16]`, returns its elements of `a`, the target first.
  std::vector<const Element*> FoldOf(const Stmt& statement) const {
    const Element* target = WrittenElement(statement);
    if (target == nullptr) return {};
    std::vector<const Element*> elements = {target};
    AddElements(statement, elements);
    std::erase_if(elements, [&](const Element* other) { return !IsSameArray(*target, *other); });
    const auto is_neighbour = [&](const Element* other) {
      const auto* index = dyn_cast<clang::BinaryOperator>(other->getIdx()->IgnoreParenImpCasts());
      return index != nullptr && (index->isAdditiveOp() || index->getOpcode() == clang::BO_Xor) &&
             (IsSame(context_, *index->getLHS(), *target->getIdx()) ||
              IsSame(context_, *index->getRHS(), *target->getIdx()));
    };
    return llvm::any_of(elements, is_neighbour) ? elements : std::vector<const Element*>();
  }

  bool IsRepeatedByLoop(const Node& fold, const Element& target) {
    for (size_t at = fold.parent; at != Node::kRoot; at = code_.nodes[at].parent) {
      const Stmt& statement = *code_.nodes[at].statement;
      if (!LoopOf(statement)) continue;
      const Effects::Footprint& loop = effects_.Of(statement);
      const auto changes = [&](const auto* variable) { return loop.writes.contains(variable); };
      return !loop.has_barrier && llvm::none_of(effects_.Of(*target.getIdx()).reads, changes);
    }
    return false;
  }

  void MarkRepeatedFolds() {
    std::vector<const Element*> previous;
    for (const Node& node : code_.nodes) {
      if (!effects_.IsRun(*node.statement)) continue;
      const bool is_call = isa<clang::CallExpr>(node.statement);
      if (is_call && effects_.Of(*node.statement).has_barrier) previous.clear();
      std::vector<const Element*> fold = FoldOf(*node.statement);
      if (fold.empty()) continue;
      const bool follows = !previous.empty() && IsSame(context_, *previous[0], *fold[0]);
      if (follows) found_.insert(previous.begin(), previous.end());
      if (follows || IsRepeatedByLoop(node, *fold[0])) found_.insert(fold.begin(), fold.end());
      previous = std::move(fold);
    }
  }

  Effects& effects_;
  const clang::ASTContext& context_;
  const ReachableCode code_;
  std::set<const Expr*> found_;
};

}  // namespace

std::set<const Expr*> FindLaneExchanges(Effects& effects, const clang::FunctionDecl& kernel) {
  return ExchangeFinder(effects, kernel).Run();
}

}  // namespace encke::kernels::to_opencl
