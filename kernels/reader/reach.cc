#include "kernels/reader/reach.h"

#include "clang/AST/ASTContext.h"
#include "clang/AST/ExprCXX.h"
#include "clang/Basic/SourceManager.h"
#include "kernels/reader/ast.h"
#include "llvm/ADT/SetVector.h"

namespace encke::kernels {
namespace {

class Explorer {
 public:
  ReachableCode Run(const std::vector<const clang::Decl*>& roots) && {
    for (const clang::Decl* root : roots) Enqueue(root);
    for (size_t next = 0; next != worklist_.size();) {
      owner_ = worklist_[next++];
      if (const auto* function = llvm::dyn_cast<clang::FunctionDecl>(owner_)) {
        Enter(*function);
        continue;
      }
      const auto* variable = llvm::cast<clang::VarDecl>(owner_);
      reach_.variables.push_back(variable);
      if (!variable->isLocalVarDeclOrParm()) Walk(variable->getAnyInitializer(), Node::kRoot);
    }
    return std::move(reach_);
  }

 private:
  void Enqueue(const clang::Decl* declaration) {
    if (const auto* function = llvm::dyn_cast_or_null<clang::FunctionDecl>(declaration)) {
      const clang::FunctionDecl* definition = function->getDefinition();
      worklist_.insert(definition != nullptr ? definition : function->getCanonicalDecl());
    } else if (const auto* variable = llvm::dyn_cast_or_null<clang::VarDecl>(declaration)) {
      const clang::VarDecl* definition = variable->getDefinition();
      worklist_.insert(definition != nullptr ? definition : variable->getCanonicalDecl());
    }
  }

  void Enter(const clang::FunctionDecl& function) {
    reach_.functions.push_back(&function);
    if (IsBuiltIn(function) && !function.hasBody()) return;
    const auto* method = llvm::dyn_cast<clang::CXXMethodDecl>(&function);
    if ((method != nullptr && method->isVirtual()) ||
        (!function.hasBody() && !function.isDefaulted())) {
      reach_.open_ended = true;
    }
    for (const clang::ParmVarDecl* parameter : function.parameters()) Enqueue(parameter);
    if (const auto* constructor = llvm::dyn_cast<clang::CXXConstructorDecl>(&function)) {
      for (const auto* member : constructor->inits()) Walk(member->getInit(), Node::kRoot);
    }
    Walk(function.getBody(), Node::kRoot);
  }

  void EnqueueReferencedBy(const clang::Stmt& statement) {
    if (const auto* reference = llvm::dyn_cast<clang::DeclRefExpr>(&statement)) {
      Enqueue(reference->getDecl());
    } else if (const auto* member = llvm::dyn_cast<clang::MemberExpr>(&statement)) {
      Enqueue(member->getMemberDecl());
    } else if (const auto* construction = llvm::dyn_cast<clang::CXXConstructExpr>(&statement)) {
      Enqueue(construction->getConstructor());
    } else if (const auto* inherited =
                   llvm::dyn_cast<clang::CXXInheritedCtorInitExpr>(&statement)) {
      Enqueue(inherited->getConstructor());
    }
    const auto* value = llvm::dyn_cast<clang::Expr>(&statement);
    if (value == nullptr || !value->isPRValue() || value->getType().isNull()) return;
    const clang::CXXRecordDecl* record = value->getType()->getAsCXXRecordDecl();
    if (record != nullptr && record->hasDefinition()) Enqueue(record->getDestructor());
  }

  void Walk(const clang::Stmt* statement, size_t parent,
            const clang::VarDecl* initialises = nullptr) {
    if (statement == nullptr) return;
    const size_t self = reach_.nodes.size();
    reach_.nodes.push_back({statement, parent, initialises, owner_});
    EnqueueReferencedBy(*statement);
    if (llvm::isa<clang::DeclStmt>(statement)) {
      for (const clang::VarDecl* variable : VariablesOf(statement)) {
        Enqueue(variable);
        Walk(variable->getInit(), self, variable);
      }
    } else if (const auto* argument = llvm::dyn_cast<clang::CXXDefaultArgExpr>(statement)) {
      Walk(argument->getExpr(), self);
    } else if (const auto* member = llvm::dyn_cast<clang::CXXDefaultInitExpr>(statement)) {
      Walk(member->getExpr(), self);
    } else if (const auto* block = llvm::dyn_cast<clang::BlockExpr>(statement)) {
      Walk(block->getBody(), self);
    } else if (const auto* opaque = llvm::dyn_cast<clang::OpaqueValueExpr>(statement)) {
      Walk(opaque->getSourceExpr(), self);
    } else if (!llvm::isa<clang::UnaryExprOrTypeTraitExpr>(statement)) {
      for (const clang::Stmt* child : statement->children()) Walk(child, self);
    }
  }

  llvm::SetVector<const clang::Decl*> worklist_;
  const clang::Decl* owner_ = nullptr;
  ReachableCode reach_;
};

}  // namespace

ReachableCode FindReachableCode(const std::vector<const clang::Decl*>& roots) {
  return Explorer().Run(roots);
}

bool IsBuiltIn(const clang::Decl& declaration) {
  const clang::SourceManager& sources = declaration.getASTContext().getSourceManager();
  return (declaration.isImplicit() && !llvm::isa<clang::CXXMethodDecl>(declaration)) ||
         sources.isInSystemHeader(sources.getExpansionLoc(declaration.getLocation()));
}

bool IsTextureHandle(clang::QualType type) {
  const auto* alias = type->getAs<clang::TypedefType>();
  return alias != nullptr && IsBuiltIn(*alias->getDecl()) &&
         alias->getDecl()->getName().ends_with("Object_t");
}

}  // namespace encke::kernels
