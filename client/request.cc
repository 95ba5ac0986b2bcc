#include "client/request.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"
#include "tuning/expression.h"

// Text goes through ValidUtf8, since a broker cannot parse a message that holds anything else.

namespace encke::client {
namespace {

template <typename Real>
std::string ShortestText(Real value) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

template <typename Value>
void EraseByName(std::vector<std::pair<std::string, Value>>& arrays, const std::string& name) {
  std::erase_if(arrays, [&](const auto& entry) { return entry.first == name; });
}

}  // namespace

Request::Request(Kernel kernel) : kernel_(std::move(kernel)) {
  if (kernel_->prepared().has_tuning())
    *submission_.mutable_tuning() = kernel_->prepared().tuning();
}

Request& Request::SizeBy(Size size, const std::string& expressions) {
  v1::TuningSpace& space = *submission_.mutable_tuning();
  if (size == Size::kSharedBytes) {
    space.set_shared_bytes(ValidUtf8(expressions));
    return *this;
  }
  const std::array fields = {space.mutable_global(), space.mutable_local(), space.mutable_grid(),
                             space.mutable_block()};
  const std::vector<std::string> parts = tuning::SplitExpressions(ValidUtf8(expressions));
  fields.at(static_cast<size_t>(size))->Assign(parts.begin(), parts.end());
  return *this;
}

Request& Request::LocalMemoryBy(const std::string& name, const std::string& expression) {
  v1::TuningSpace::LocalArgument& argument = *submission_.mutable_tuning()->add_local_arguments();
  argument.set_name(ValidUtf8(name));
  argument.set_bytes(ValidUtf8(expression));
  return *this;
}

Request& Request::Global(const Shape& size) {
  submission_.mutable_launch()->mutable_global()->Assign(size.begin(), size.end());
  return *this;
}

Request& Request::Local(const Shape& size) {
  submission_.mutable_launch()->mutable_local()->Assign(size.begin(), size.end());
  return *this;
}

Request& Request::LocalAuto() {
  submission_.mutable_launch()->set_local_auto(true);
  return *this;
}

Request& Request::Grid(const Shape& size) {
  submission_.mutable_launch()->mutable_grid()->Assign(size.begin(), size.end());
  return *this;
}

Request& Request::Block(const Shape& size) {
  submission_.mutable_launch()->mutable_block()->Assign(size.begin(), size.end());
  return *this;
}

Request& Request::Offset(const Shape& origin) {
  submission_.mutable_launch()->mutable_offset()->Assign(origin.begin(), origin.end());
  return *this;
}

Request& Request::SharedBytes(uint64_t bytes) {
  submission_.mutable_launch()->set_shared_bytes(bytes);
  return *this;
}

Request& Request::Arg(const std::string& name, Array array) {
  v1::Argument& argument = ResetArgument(name);
  *argument.mutable_array() = array.Describe();
  arrays_.emplace_back(argument.name(), std::move(array));
  return *this;
}

Request& Request::Arg(const std::string& name, Buffer buffer) {
  v1::Argument& argument = ResetArgument(name);
  argument.mutable_array();
  buffers_.emplace_back(argument.name(), std::move(buffer));
  return *this;
}

Request& Request::Arg(const std::string& name, DeviceArray array) {
  v1::Argument& argument = ResetArgument(name);
  v1::Array& described = *argument.mutable_array() = Array(array.layout(), {}).Describe();
  described.set_size_bytes(array.size_bytes());
  device_arrays_.emplace_back(argument.name(), std::move(array));
  return *this;
}

Request& Request::Text(const std::string& name, const std::string& text) {
  ResetArgument(name).set_text(ValidUtf8(text));
  return *this;
}

Request& Request::Zeros(const std::string& name, const Shape& shape) {
  v1::Array& array = *ResetArgument(name).mutable_array();
  array.mutable_shape()->Assign(shape.begin(), shape.end());
  array.set_zeros(true);
  return *this;
}

Request& Request::ZerosOf(const std::string& name, const Layout& layout) {
  v1::Array& array = *ResetArgument(name).mutable_array() = Array(layout, {}).Describe();
  array.set_zeros(true);
  return *this;
}

Request& Request::Like(const std::string& name, const std::string& other) {
  ResetArgument(name).set_like(ValidUtf8(other));
  return *this;
}

Request& Request::Same(const std::string& name, const std::string& other) {
  ResetArgument(name).set_same(ValidUtf8(other));
  return *this;
}

Request& Request::LocalMemory(const std::string& name, uint64_t bytes) {
  ResetArgument(name).set_local_bytes(bytes);
  return *this;
}

Request& Request::Null(const std::string& name) {
  ResetArgument(name).set_null(true);
  return *this;
}

Request& Request::Symbol(const std::string& name, Array value) {
  EraseByName(symbols_, ValidUtf8(name));
  symbols_.emplace_back(ValidUtf8(name), std::move(value));
  return *this;
}

Request& Request::Out(Output output) {
  output.name = ValidUtf8(output.name);
  outputs_.push_back(std::move(output));
  return *this;
}

Request& Request::OnlyNamedOutputs() {
  only_named_outputs_ = true;
  return *this;
}

Request& Request::Keep(const std::string& name) {
  submission_.add_keep(ValidUtf8(name));
  return *this;
}

Request& Request::Lasting() {
  lasting_ = true;
  return *this;
}

Request& Request::RdmaOnly() {
  submission_.set_rdma_only(true);
  return *this;
}

Request& Request::Then(Request step) {
  steps_.push_back(std::move(step));
  return *this;
}

Request& Request::Variant(const std::string& name, Request variant) {
  submission_.add_variants()->set_name(ValidUtf8(name));
  variants_.push_back(std::move(variant));
  return *this;
}

Request& Request::NoPort() {
  submission_.set_no_port(true);
  return *this;
}

Request& Request::Repeat(uint64_t rounds) {
  rounds_ = rounds;
  return *this;
}

Request& Request::Swap(const std::string& first, const std::string& second) {
  v1::Exchange& swap = *submission_.add_swaps();
  swap.set_first(ValidUtf8(first));
  swap.set_second(ValidUtf8(second));
  return *this;
}

Request& Request::Require(const std::string& selector) {
  submission_.add_require(ValidUtf8(selector));
  return *this;
}

Request& Request::Prefer(const std::string& selector) {
  submission_.add_prefer(ValidUtf8(selector));
  return *this;
}

Request& Request::Priority(int32_t priority) {
  submission_.set_priority(priority);
  return *this;
}

Request& Request::Timeout(absl::Duration limit) {
  submission_.set_timeout_seconds(absl::ToDoubleSeconds(limit));
  return *this;
}

Request& Request::DeviceTimeout(absl::Duration limit) {
  submission_.set_device_timeout_seconds(absl::ToDoubleSeconds(limit));
  return *this;
}

Request& Request::Id(const std::string& id) {
  submission_.set_id(ValidUtf8(id));
  return *this;
}

Request& Request::Detach() {
  submission_.set_detached(true);
  return *this;
}

Request& Request::Batch(const std::string& name) {
  submission_.set_batch(ValidUtf8(name));
  return Detach();
}

Request& Request::Tag(const std::string& name, v1::Value value) {
  if (value.has_text()) value.set_text(ValidUtf8(value.text()));
  v1::Field& tag = *submission_.add_tags();
  tag.set_name(ValidUtf8(name));
  *tag.mutable_value() = std::move(value);
  return *this;
}

Request& Request::OnBlocked(std::function<void(const std::string&)> callback) {
  on_blocked_ = std::move(callback);
  return *this;
}

std::string Request::Shortest(float value) { return ShortestText(value); }
std::string Request::Shortest(double value) { return ShortestText(value); }

v1::Argument& Request::ResetArgument(const std::string& name) {
  const std::string valid = ValidUtf8(name);
  EraseByName(arrays_, valid);
  EraseByName(buffers_, valid);
  EraseByName(device_arrays_, valid);
  auto& arguments = *submission_.mutable_arguments();
  const auto found = std::ranges::find(arguments, valid, &v1::Argument::name);
  v1::Argument& argument = found == arguments.end() ? *arguments.Add() : *found;
  argument.clear_value();
  argument.set_name(valid);
  return argument;
}

}  // namespace encke::client
