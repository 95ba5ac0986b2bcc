// One invocation of a command: parses its arguments, makes the API call and checks the result.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "fabric/core/handles.h"
#include "fabric/core/symbols.h"

namespace encke::fabric {

// The state that all the commands of one script share.
struct Environment {
  Handles handles;
  // From --set.
  Json settings = Json::object();
  // This host's IP address on the fabric. Unless --address gave it, it is a guess, or empty.
  std::string address;
  bool address_is_given = false;
  absl::Duration timeout;
  // The port that each context was opened for, or 0.
  std::map<const void*, uint32_t> ports;
};

struct Parameter {
  std::string name;
  // Describes the default value, for `help`.
  std::string fallback;
  const Symbols* symbols = nullptr;
};

struct Mismatch {
  std::string expected;
  std::string actual;
};

// A command first reads each of its parameters, and then calls Invoke. It must touch no object of
// the API before that, because `help` discovers the parameters by a dry run of the command. The
// methods that read parameters return no errors: they record them, and Invoke then does nothing.
class Call {
 public:
  // `before_invoke` gets the formatted arguments just before the API call. Null makes a dry run.
  Call(Environment& env, const Json& given, std::function<void(const std::string&)> before_invoke)
      : env_(env), given_(given), before_invoke_(std::move(before_invoke)) {}

  // Any value that fits the type goes to the API, whether it is valid there or not. `fallback_text`
  // describes the default in `help`, and is needed where the default depends on other arguments.
  template <typename Integer = int>
  Integer Number(const char* name, int64_t fallback, const char* fallback_text = nullptr) {
    return static_cast<Integer>(ReadNumber(name, fallback, fallback_text, sizeof(Integer)));
  }
  template <typename Integer>
  void Read(const char* name, Integer& field, int64_t fallback, const char* text = nullptr) {
    field = Number<Integer>(name, fallback, text);
  }
  template <typename Enum = int>
  Enum Symbol(const char* name, const Symbols& symbols, int64_t fallback,
              const char* fallback_text = nullptr) {
    return static_cast<Enum>(ReadSymbol(name, symbols, fallback, fallback_text, sizeof(Enum)));
  }
  template <typename Enum>
  void Read(const char* name, Enum& field, const Symbols& symbols, int64_t fallback,
            const char* fallback_text = nullptr) {
    field = Symbol<Enum>(name, symbols, fallback, fallback_text);
  }
  std::string Text(const char* name, const std::string& fallback,
                   const char* fallback_text = nullptr);
  bool Boolean(const char* name, bool fallback);
  // Returns null if the script gave no such table.
  const Json& Table(const char* name, const char* meaning);
  absl::Duration Timeout();
  absl::Time Deadline() { return After(Timeout()); }

  // These accept a handle, a handle's name, or a number to pass as a raw pointer. Object defaults
  // to the newest live handle of the kind. OptionalObject defaults to NULL, or with `latest` to
  // that handle if there is one.
  Handle& Object(const char* name, const char* kind);
  Handle& Object(const char* kind) { return Object(kind, kind); }
  Handle& OptionalObject(const char* name, const char* kind, bool latest = false);
  Handle& ObjectOr(const char* name, const char* kind, Handle* fallback, std::string fallback_text);
  // For a command that creates a handle: reads the `name` parameter, which Created then uses.
  void ReadHandleName() { name_ = Text("name", "", "its kind and a number"); }

  const Json& Given(const char* name) const { return Field(given_, name); }
  bool Has(const char* name) const { return given_.contains(name); }
  // These adjust the arguments that a failure report lists. Tables are left out by default.
  void Show(const char* name, const Json& value) { shown_.emplace_back(name, Render(value)); }
  void Hide(const char* name);
  // Sets the expected value of a result field. The script's `want` overrides it.
  void WantByDefault(const char* field, Json value) { default_wants_[field] = std::move(value); }
  bool Wants(const char* field) const { return Given("want").contains(field); }
  // Lets `help` list the symbols that a field of the result may have.
  void DocumentResult(const char* field, const Symbols& symbols) {
    result_fields_.push_back({field, "", &symbols});
  }
  void AddError(const absl::Status& why) { status_.Update(why); }

  // `body` calls the API, sets the result's fields, and returns the API's code, with 0 for success.
  void Invoke(const Symbols& codes, absl::FunctionRef<int64_t()> body);
  void Invoke(absl::FunctionRef<int64_t()> body) { Invoke(ErrnoSymbols(), body); }
  void InvokeVoid(absl::FunctionRef<void()> body) {
    Invoke([&] {
      body();
      return 0;
    });
  }
  void Set(const char* field, Json value) { result_[field] = std::move(value); }
  void Set(const char* field, int64_t value, const Symbols& symbols);
  // Sets the field to the name of the live handle with this pointer, or else to the pointer itself.
  void SetObject(const char* field, const void* pointer);
  // These bracket one of several results, such as completions. `want` applies to each of them.
  void BeginItem() { result_ = Json::object(); }
  void EndItem() { items_.push_back(result_); }
  // Registers a handle whose fields are the results set so far, and makes it the call's result.
  Handle& Created(const char* kind, void* pointer);

  Environment& env() const { return env_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::vector<Parameter>& result_fields() const { return result_fields_; }
  bool is_for_help() const { return !before_invoke_; }
  // An error if the script has misused the command.
  const absl::Status& status() const { return status_; }
  std::string Arguments() const;
  const Json& result() const { return result_; }
  const std::optional<Mismatch>& mismatch() const { return mismatch_; }

 private:
  const Json& Declare(const char* name, std::string fallback, const Symbols* symbols = nullptr);
  int64_t ReadNumber(const char* name, int64_t fallback, const char* fallback_text, size_t bytes);
  int64_t ReadSymbol(const char* name, const Symbols& symbols, int64_t fallback,
                     const char* fallback_text, size_t bytes);
  int64_t CheckWidth(const char* name, const Json& value, size_t bytes);
  void CheckParameterNames();
  void Compare(const Json& item, const Json& wants, bool required);

  Environment& env_;
  const Json& given_;
  const std::function<void(const std::string&)> before_invoke_;
  std::vector<Parameter> parameters_;
  std::vector<Parameter> result_fields_;
  std::vector<std::pair<std::string, std::string>> shown_;
  // Stand-in handles for pointers that the script gave as numbers.
  std::list<Handle> raw_pointers_;
  std::string name_;
  absl::Status status_;
  Json default_wants_ = Json::object();
  Json result_ = Json::object();
  Json items_ = Json::array();
  std::map<std::string, const Symbols*> result_symbols_;
  std::optional<Mismatch> mismatch_;
};

}  // namespace encke::fabric
