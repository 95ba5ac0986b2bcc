#include "kernels/reader/cost/walker.h"

#include "clang/AST/ASTContext.h"
#include "clang/AST/Attr.h"
#include "clang/AST/ExprCXX.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/cost/built_ins.h"
#include "kernels/reader/cost/state.h"
#include "kernels/reader/cost/weights.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::cost {
namespace {

bool FitsFormula(const clang::ASTContext& context, clang::QualType type) {
  const double bytes = BytesOf(context, type);
  return bytes <= sizeof(double) && (type->isIntegralOrEnumerationType() ||
                                     (type->isRealFloatingType() && bytes >= sizeof(float)));
}

const clang::VarDecl* TargetOf(const clang::Stmt& statement) {
  const clang::Expr* target = nullptr;
  if (const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(&statement)) {
    if (binary->isAssignmentOp()) target = binary->getLHS()->IgnoreParens();
  } else if (const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(&statement)) {
    if (unary->isIncrementDecrementOp()) target = unary->getSubExpr()->IgnoreParens();
  }
  const auto* name = llvm::dyn_cast_or_null<clang::DeclRefExpr>(target);
  return name != nullptr ? llvm::dyn_cast<clang::VarDecl>(name->getDecl()) : nullptr;
}

Quantity NumberOf(const clang::APValue* constant) {
  if (constant != nullptr && constant->isInt()) {
    return constant->getInt().roundToDouble(constant->getInt().isSigned());
  }
  if (constant == nullptr || !constant->isFloat()) return Quantity::Unknown();
  llvm::APFloat real = constant->getFloat();
  bool inexact = false;
  real.convert(llvm::APFloat::IEEEdouble(), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return real.convertToDouble();
}

// The value of a global or static variable. The compiler folds those that are constant numbers.
Value StaticVariable(const clang::VarDecl& variable) {
  const clang::QualType type = variable.getType();
  const clang::VarDecl* defined = nullptr;
  const clang::Expr* initialiser = variable.getAnyInitializer(defined);
  const bool constant = type.isConstant(variable.getASTContext());
  if (constant && type->isArithmeticType() && initialiser != nullptr && !defined->isInvalidDecl() &&
      !initialiser->isValueDependent() && !initialiser->containsErrors()) {
    return {NumberOf(defined->evaluateValue())};
  }
  if (variable.hasLocalStorage() || IsBuiltIn(variable)) return {};
  const bool on_chip = constant || variable.hasAttr<clang::CUDASharedAttr>() ||
                       variable.hasAttr<clang::CUDAConstantAttr>();
  return {.lives_in = on_chip ? MemorySpace::kOnChip : MemorySpace::kGlobal};
}

bool IsIntegral(clang::QualType type) { return !type->hasFloatingRepresentation(); }

// Translates statements and expressions, which contain each other, into changes of a SymbolicState.
class CostWalker {
 public:
  explicit CostWalker(const clang::ASTContext& context) : context_(context) {}

  v1::Cost Count(const clang::FunctionDecl& kernel) && {
    std::vector<Value> arguments(kernel.getNumParams());
    for (uint32_t i = 0; i < arguments.size(); ++i) {
      if (FitsFormula(context_, kernel.getParamDecl(i)->getType())) {
        arguments[i].number = Quantity::Argument(i);
      }
    }
    Enter(&kernel, arguments, MemorySpace::kRegister);
    return state_.ToCost();
  }

 private:
  Flow Run(const clang::Stmt* statement) {
    if (statement == nullptr) return Flow::kFallsThrough;
    return state_.Descend([&] { return RunByKind(*statement); });
  }

  Flow RunByKind(const clang::Stmt& statement) {
    if (llvm::isa<clang::BreakStmt>(statement)) return Flow::kExits;
    if (llvm::isa<clang::ContinueStmt>(statement)) return Flow::kContinues;
    if (const auto* exit = llvm::dyn_cast<clang::ReturnStmt>(&statement)) {
      state_.Return(Evaluate(exit->getRetValue()));
      return Flow::kExits;
    }
    if (const auto* branch = llvm::dyn_cast<clang::IfStmt>(&statement)) {
      Run(branch->getInit());
      Run(branch->getConditionVariableDeclStmt());
      return state_.Branch(
          Evaluate(branch->getCond()), [&] { return Run(branch->getThen()); },
          [&] { return Run(branch->getElse()); });
    }
    if (const auto* expression = llvm::dyn_cast<clang::Expr>(&statement)) {
      Evaluate(expression);
    } else if (llvm::isa<clang::DeclStmt>(statement)) {
      for (const clang::VarDecl* variable : VariablesOf(&statement)) {
        if (variable->hasLocalStorage()) Bind(*variable, Evaluate(variable->getInit()));
      }
    } else if (const auto* choice = llvm::dyn_cast<clang::SwitchStmt>(&statement)) {
      RunSwitch(*choice);
    } else if (llvm::isa<clang::GotoStmt, clang::IndirectGotoStmt>(statement)) {
      state_.MarkIncomplete();
    } else if (const auto* assembly = llvm::dyn_cast<clang::AsmStmt>(&statement)) {
      state_.tally().AddOperations(1);
      for (const clang::Expr* output : assembly->outputs()) {
        state_.variables().Assign(Evaluate(output).variable, Quantity::Unknown());
      }
    } else if (const std::optional<Loop> loop = LoopOf(statement)) {
      RunLoop(*loop);
    } else {
      for (const clang::Stmt* child : statement.children()) {
        if (const Flow flow = Run(child); flow != Flow::kFallsThrough) return flow;
      }
    }
    return Flow::kFallsThrough;
  }

  void RunLoop(const Loop& loop) {
    for (const clang::Stmt* step : loop.setup) Run(step);
    SymbolicState::Assigned assigned;
    FindAssigned(loop.condition, assigned);
    FindAssigned(loop.step, assigned);
    FindAssigned(loop.body, assigned);
    const auto test = [&] {
      Run(loop.condition_variable);
      Run(loop.range_variable);
      if (loop.condition != nullptr) state_.ExitLoopUnless(Evaluate(loop.condition));
    };
    state_.Loop(
        assigned, test, [&] { return Run(loop.body); }, [&] { Run(loop.step); }, loop.tests_last);
  }

  void FindAssigned(const clang::Stmt* statement, SymbolicState::Assigned& assigned) {
    if (statement == nullptr) return;
    state_.Descend([&] {
      const clang::VarDecl* target = TargetOf(*statement);
      if (state_.variables().Find(target) != nullptr) assigned.insert(target);
      for (const clang::Stmt* child : statement->children()) FindAssigned(child, assigned);
    });
  }

  void RunSwitch(const clang::SwitchStmt& choice) {
    Run(choice.getInit());
    Run(choice.getConditionVariableDeclStmt());
    Evaluate(choice.getCond());
    if (choice.getBody() == nullptr) return;
    state_.Switch([&] {
      for (const clang::Stmt* child : choice.getBody()->children()) Run(child);
      return llvm::count_if(choice.getBody()->children(), [](const clang::Stmt* child) {
        return llvm::isa_and_nonnull<clang::SwitchCase>(child);
      });
    });
  }

  Value Evaluate(const clang::Expr* expression) {
    if (expression == nullptr || expression->getType().isNull()) return {};
    return state_.Descend([&] {
      Value value = EvaluateByKind(*expression);
      // Long values are slow to work with.
      state_.SpendSteps(value.number.terms() / 4);
      value.number = UnknownIfLong(value.number);
      if (expression->isGLValue()) value.lives_in = SpaceOf(expression->getType(), value.lives_in);
      return value;
    });
  }

  Value EvaluateByKind(const clang::Expr& expression) {
    using llvm::dyn_cast;
    const clang::Expr* e = &expression;
    if (const auto* cast = dyn_cast<clang::CastExpr>(e)) return EvaluateCast(*cast);
    if (const auto* name = dyn_cast<clang::DeclRefExpr>(e)) return EvaluateName(*name->getDecl());
    if (const auto* binary = dyn_cast<clang::BinaryOperator>(e)) return EvaluateBinary(*binary);
    if (const auto* unary = dyn_cast<clang::UnaryOperator>(e)) return EvaluateUnary(*unary);
    if (const auto* call = dyn_cast<clang::CallExpr>(e)) return EvaluateCall(*call);
    if (const auto* choice = dyn_cast<clang::ConditionalOperator>(e))
      return EvaluateConditional(*choice);
    if (const auto* object = dyn_cast<clang::CXXConstructExpr>(e))
      return EvaluateConstructor(*object);
    if (const auto* omitted = dyn_cast<clang::CXXDefaultArgExpr>(e)) {
      return Evaluate(omitted->getExpr());
    }
    if (const auto* element = dyn_cast<clang::ArraySubscriptExpr>(e)) {
      Evaluate(element->getIdx());
      return EvaluateAccess(*element->getBase(), expression);
    }
    if (const auto* lanes = dyn_cast<clang::ExtVectorElementExpr>(e)) {
      return EvaluateAccess(*lanes->getBase(), expression);
    }
    if (const auto* member = dyn_cast<clang::MemberExpr>(e)) {
      if (const std::optional<Quantity> number = LaunchMember(*member)) return {*number};
      if (llvm::isa<clang::VarDecl>(member->getMemberDecl()))
        return EvaluateName(*member->getMemberDecl());
      return EvaluateAccess(*member->getBase(), expression);
    }
    if (llvm::isa<clang::CXXThisExpr>(e)) return {.points_to = state_.this_points_to()};
    if (llvm::isa<clang::LambdaExpr, clang::BlockExpr>(e)) return {};
    if (llvm::isa<clang::IntegerLiteral, clang::FloatingLiteral, clang::CharacterLiteral,
                  clang::CXXBoolLiteralExpr, clang::UnaryExprOrTypeTraitExpr, clang::SizeOfPackExpr,
                  clang::TypeTraitExpr, clang::ConstantExpr>(e)) {
      clang::Expr::EvalResult result;
      const bool known =
          !e->isValueDependent() && !e->containsErrors() && e->EvaluateAsRValue(result, context_);
      return {NumberOf(known ? &result.Val : nullptr)};
    }
    return EvaluateParts(expression);
  }

  // Parentheses, temporaries and the like have the value of their only child.
  Value EvaluateParts(const clang::Expr& expression) {
    std::optional<Value> last;
    int parts = 0;
    for (const clang::Stmt* child : expression.children()) {
      ++parts;
      if (const auto* part = llvm::dyn_cast_or_null<clang::Expr>(child)) {
        last = Evaluate(part);
      } else {
        Run(child);
      }
    }
    const bool transparent =
        parts == 1 && !llvm::isa<clang::AsTypeExpr, clang::RecoveryExpr>(expression);
    return transparent && last ? *last : Value();
  }

  Value EvaluateName(const clang::ValueDecl& declaration) {
    if (const auto* enumerator = llvm::dyn_cast<clang::EnumConstantDecl>(&declaration)) {
      const clang::APValue constant(enumerator->getInitVal());
      return {NumberOf(&constant)};
    }
    const auto* variable = llvm::dyn_cast<clang::VarDecl>(&declaration);
    if (variable == nullptr) return {};
    const Value* known = state_.variables().Find(variable);
    if (known == nullptr) return StaticVariable(*variable);
    Value value = *known;
    value.variable = variable;
    return value;
  }

  // Evaluates an array element, a member or the target of a pointer.
  Value EvaluateAccess(const clang::Expr& whole, const clang::Expr& part) {
    const Value base = Evaluate(&whole);
    if (!part.isGLValue() || whole.getType().isNull()) return {};
    return {.lives_in = whole.getType()->isPointerType() ? base.points_to : base.lives_in};
  }

  Value EvaluateCast(const clang::CastExpr& cast) {
    Value value = Evaluate(cast.getSubExpr());
    switch (cast.getCastKind()) {
      case clang::CK_LValueToRValue:
        return Load(value, cast.getType());
      case clang::CK_ArrayToPointerDecay:
        return {value.number, std::max(value.lives_in, MemorySpace::kOnChip)};
      case clang::CK_IntegralToBoolean:
        return Not(Not(value));
      case clang::CK_FloatingToIntegral:
        if (!value.number.varies()) value.number = Floor(value.number);
        [[fallthrough]];
      case clang::CK_IntegralToFloating:
      case clang::CK_FloatingCast:
        if (!value.folded()) state_.tally().AddOperations(1);
        return value;
      case clang::CK_BitCast:
      case clang::CK_LValueBitCast:
      case clang::CK_VectorSplat:
        return {.points_to = value.points_to, .lives_in = value.lives_in};
      default:
        return value;
    }
  }

  Value EvaluateUnary(const clang::UnaryOperator& operation) {
    const clang::UnaryOperatorKind kind = operation.getOpcode();
    if (kind == clang::UO_Deref) return EvaluateAccess(*operation.getSubExpr(), operation);
    Value operand = Evaluate(operation.getSubExpr());
    const clang::QualType type = operation.getType();
    if (kind == clang::UO_AddrOf) {
      state_.variables().Assign(operand.variable, Quantity::Unknown());
      return {.points_to = operand.lives_in};
    }
    if (operation.isIncrementDecrementOp()) {
      const Value before = Load(operand, type);
      const Value change = {operation.isIncrementOp() ? 1 : -1};
      const Value after = Store(operand, Combine(clang::BO_Add, before, change, type), operation);
      return operation.isPrefix() ? after : before;
    }
    if (kind == clang::UO_Minus) return Combine(clang::BO_Sub, {0}, operand, type);
    if (kind == clang::UO_Not) return Combine(clang::BO_Sub, {-1}, operand, type);
    return kind == clang::UO_LNot ? Not(operand) : operand;
  }

  Value EvaluateBinary(const clang::BinaryOperator& operation) {
    const clang::BinaryOperatorKind kind = operation.getOpcode();
    const Value left = Evaluate(operation.getLHS());
    if (operation.isLogicalOp() && left.folded() &&
        (left.folded() == 0) == (kind == clang::BO_LAnd)) {
      return Not(Not(left));
    }
    Value right = Evaluate(operation.getRHS());
    const clang::QualType type = operation.getLHS()->getType();
    if (kind == clang::BO_Comma || type.isNull()) return right;
    if (kind == clang::BO_Assign) return Store(left, right, operation);
    if (operation.isCompoundAssignmentOp()) {
      const auto plain = clang::BinaryOperator::getOpForCompoundAssignment(kind);
      return Store(left, Combine(plain, Load(left, type), right, type), operation);
    }
    Value result = Combine(kind, left, right, type);
    if (operation.getType()->isPointerType() && !type->isPointerType()) {
      result.points_to = right.points_to;
    }
    return result;
  }

  // `type` is that of the left operand.
  Value Combine(clang::BinaryOperatorKind kind, const Value& left, const Value& right,
                clang::QualType type) {
    if (!left.folded() || !right.folded()) {
      // Compilers turn the division of integers by a constant into cheaper operations.
      const bool divides =
          (kind == clang::BO_Div || kind == clang::BO_Rem) && !(IsIntegral(type) && right.folded());
      state_.tally().AddOperations(LanesOf(type) * (divides ? kDivisionWeight : 1));
    }
    if (kind == clang::BO_LAnd) return And(left, right);
    if (kind == clang::BO_LOr) return Not(And(Not(left), Not(right)));
    if (clang::BinaryOperator::isComparisonOp(kind))
      return Compare(kind, left, right, IsIntegral(type));
    return {Arithmetic(kind, left.number, right.number, IsIntegral(type)), left.points_to};
  }

  Value EvaluateConditional(const clang::ConditionalOperator& choice) {
    const Value test = Evaluate(choice.getCond());
    if (test.folded()) {
      return Evaluate(test.folded() != 0 ? choice.getTrueExpr() : choice.getFalseExpr());
    }
    Value if_true;
    Value if_false;
    const auto arm = [this](const clang::Expr* expression, Value& value) {
      value = Evaluate(expression);
      return Flow::kFallsThrough;
    };
    state_.Branch(
        test, [&] { return arm(choice.getTrueExpr(), if_true); },
        [&] { return arm(choice.getFalseExpr(), if_false); });
    return Join(ConditionOf(test), if_true, if_false);
  }

  Value Load(Value lvalue, clang::QualType type) {
    if (lvalue.lives_in == MemorySpace::kRegister || lvalue.folded()) {
      lvalue.lives_in = MemorySpace::kRegister;
      lvalue.variable = nullptr;
      return lvalue;
    }
    state_.tally().AddAccess(lvalue.lives_in, BytesOf(context_, type));
    return {};
  }

  Value Store(const Value& lvalue, const Value& value, const clang::Expr& assignment) {
    state_.tally().AddAccess(lvalue.lives_in, BytesOf(context_, assignment.getType()));
    Value stored = {value.number, value.points_to, MemorySpace::kRegister, nullptr,
                    value.condition};
    state_.variables().Assign(lvalue.variable, stored);
    return stored;
  }

  Value EvaluateCall(const clang::CallExpr& call) {
    const clang::FunctionDecl* callee = call.getDirectCallee();
    const auto* method = llvm::dyn_cast_or_null<clang::CXXMethodDecl>(callee);
    const bool takes_object = method != nullptr && llvm::isa<clang::CXXOperatorCallExpr>(call);
    if (takes_object && method->isTrivial() && call.getNumArgs() == 2) {
      const Value lvalue = Evaluate(call.getArg(0));
      return Store(lvalue, EvaluateAndLoad(call.getArg(1)), call);
    }
    const bool built_in = callee != nullptr && !callee->hasBody() && IsBuiltIn(*callee);
    MemorySpace object = MemorySpace::kRegister;
    if (const auto* member = llvm::dyn_cast<clang::CXXMemberCallExpr>(&call)) {
      if (const clang::Expr* owner = member->getImplicitObjectArgument()) {
        const Value value = built_in ? EvaluateAndLoad(owner) : Evaluate(owner);
        object = owner->getType()->isPointerType() ? value.points_to : value.lives_in;
      }
    }
    std::vector<Value> arguments;
    for (const clang::Expr* argument : call.arguments()) {
      arguments.push_back(built_in ? EvaluateAndLoad(argument) : Evaluate(argument));
    }
    if (built_in) return {CallBuiltIn(call, arguments, state_.tally())};
    if (!takes_object || arguments.empty()) return Enter(callee, arguments, object);
    return Enter(callee, llvm::ArrayRef(arguments).drop_front(), arguments[0].lives_in);
  }

  Value EvaluateConstructor(const clang::CXXConstructExpr& construction) {
    const clang::CXXConstructorDecl* constructor = construction.getConstructor();
    const bool only_copies = constructor->isTrivial() || IsBuiltIn(*constructor);
    std::vector<Value> arguments;
    for (const clang::Expr* argument : construction.arguments()) {
      arguments.push_back(only_copies ? EvaluateAndLoad(argument) : Evaluate(argument));
    }
    if (!only_copies) Enter(constructor, arguments, MemorySpace::kRegister);
    return {};
  }

  // Evaluates and loads an argument that is passed by reference to code that will read it.
  Value EvaluateAndLoad(const clang::Expr* expression) {
    const Value value = Evaluate(expression);
    return expression->isGLValue() ? Load(value, expression->getType()) : value;
  }

  Value Enter(const clang::FunctionDecl* callee, llvm::ArrayRef<Value> arguments,
              MemorySpace object) {
    const clang::FunctionDecl* function = callee != nullptr ? callee->getDefinition() : nullptr;
    return state_.Call(function, object, [&] {
      for (size_t i = 0; i < function->getNumParams() && i < arguments.size(); ++i) {
        Bind(*function->getParamDecl(i), arguments[i]);
      }
      if (const auto* constructor = llvm::dyn_cast<clang::CXXConstructorDecl>(function)) {
        for (const clang::CXXCtorInitializer* member : constructor->inits()) Run(member->getInit());
      }
      Run(function->getBody());
    });
  }

  void Bind(const clang::VarDecl& variable, Value value) {
    const clang::QualType type = variable.getType();
    if (!type->isReferenceType()) {
      value.lives_in = MemorySpace::kRegister;
    } else if (!type->getPointeeType().isConstQualified()) {
      // What is written through the reference is not traced back.
      state_.variables().Assign(value.variable, Quantity::Unknown());
    }
    value.variable = nullptr;
    state_.variables().Declare(&variable, value);
  }

  const clang::ASTContext& context_;
  SymbolicState state_;
};

}  // namespace

v1::Cost CostOf(const clang::FunctionDecl& kernel) {
  return CostWalker(kernel.getASTContext()).Count(kernel);
}

}  // namespace encke::kernels::cost
