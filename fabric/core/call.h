// One use of a command: its arguments, the API's call, and what was expected of it.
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

// What the commands of one script share.
struct Workbench {
  Handles handles;
  // From --set.
  Json settings = Json::object();
  // This host's on the fabric. It may be empty, or a guess.
  std::string address;
  bool address_is_given = false;
  absl::Duration timeout;
  // The port that each context was opened for, or 0.
  std::map<const void*, uint32_t> ports;
};

struct Parameter {
  std::string name;
  // In words.
  std::string fallback;
  const Symbols* symbols = nullptr;
};

struct Mismatch {
  std::string expected;
  std::string actual;
};

// A command first reads each of its parameters, and then calls Make. It must touch no object of
// the API before that, because `help` learns its parameters by running it with nothing to make.
// A wrong argument spoils the call, so that no reader returns an error.
class Call {
 public:
  // `announce` hears the arguments just before the API does. Without it nothing is made.
  Call(Workbench& bench, const Json& given, std::function<void(const std::string&)> announce)
      : bench_(bench), given_(given), announce_(std::move(announce)) {}

  // Any value that fits the type goes to the API, whether it is valid there or not. `fallback_text`
  // is for a fallback that depends on other arguments.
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
  bool Switch(const char* name, bool fallback);
  // Null unless it is given.
  const Json& Table(const char* name, const char* meaning);
  absl::Duration Timeout();
  absl::Time Deadline() { return After(Timeout()); }

  // A handle, a handle's name, or a number that is passed as the pointer. By default the latest of
  // its kind that lives, or else for an OptionalObject NULL.
  Handle& Object(const char* name, const char* kind);
  Handle& Object(const char* kind) { return Object(kind, kind); }
  Handle& OptionalObject(const char* name, const char* kind, bool latest = false);
  Handle& ObjectOr(const char* name, const char* kind, Handle* fallback, std::string fallback_text);
  // Declares that the command makes a handle, which may be given a name.
  void Names() { name_ = Text("name", "", "its kind and a number"); }

  const Json& Given(const char* name) const { return Field(given_, name); }
  bool Has(const char* name) const { return given_.contains(name); }
  // Reports leave tables out, unless they are shown, and arguments that have no effect.
  void Show(const char* name, const Json& value) { shown_.emplace_back(name, Render(value)); }
  void Hide(const char* name);
  // What the script gets unless it says otherwise with `want`.
  void Want(const char* field, Json value) { usual_wants_[field] = std::move(value); }
  bool Wants(const char* field) const { return Given("want").contains(field); }
  // For `help`: the symbols that a field of the result may have.
  void Offer(const char* field, const Symbols& symbols) {
    offers_.push_back({field, "", &symbols});
  }
  void Spoil(const absl::Status& why) { status_.Update(why); }

  // `body` returns the API's code, which is 0 for success, and sets the results.
  void Make(const Symbols& codes, absl::FunctionRef<int64_t()> body);
  void Make(absl::FunctionRef<int64_t()> body) { Make(ErrnoSymbols(), body); }
  void Set(const char* field, Json value) { result_[field] = std::move(value); }
  void Set(const char* field, int64_t value, const Symbols& symbols);
  // The name of the handle, or else the pointer.
  void SetObject(const char* field, const void* pointer);
  // The results between these two are one of several, each of which must be as wanted.
  void BeginItem() { result_ = Json::object(); }
  void EndItem() { items_.push_back(result_); }
  // The new handle has the results so far as its fields, and becomes the result.
  Handle& Created(const char* kind, void* pointer);

  Workbench& bench() const { return bench_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::vector<Parameter>& offers() const { return offers_; }
  bool is_for_help() const { return !announce_; }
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
  int64_t Fit(const char* name, const Json& value, size_t bytes);
  void CheckNames();
  void Compare(const Json& item, const Json& wants, bool must_be_there);

  Workbench& bench_;
  const Json& given_;
  const std::function<void(const std::string&)> announce_;
  std::vector<Parameter> parameters_;
  std::vector<Parameter> offers_;
  std::vector<std::pair<std::string, std::string>> shown_;
  // For pointers that are given as numbers.
  std::list<Handle> unnamed_;
  std::string name_;
  absl::Status status_;
  Json usual_wants_ = Json::object();
  Json result_ = Json::object();
  Json items_ = Json::array();
  std::map<std::string, const Symbols*> result_symbols_;
  std::optional<Mismatch> mismatch_;
};

}  // namespace encke::fabric
