#include "client/context.h"

#include <algorithm>

#include "base/saturating.h"
#include "client/internal/contexts/context_engine.h"
#include "client/internal/contexts/launch_command.h"
#include "client/internal/failure_kind.h"
#include "client/internal/memory.h"
#include "proto/commands.h"

namespace encke::client {
namespace {

// Raw bytes fit any type.
absl::Status CheckType(const DeviceArray& array, const std::string& dtype) {
  const std::string& own = array.layout().dtype;
  if (own.empty() || dtype.empty() || own == dtype) return absl::OkStatus();
  return Invalid("the array holds ", own, " and the values are ", dtype,
                 "; convert them, or take a View of another type");
}

absl::Status CheckFits(const DeviceArray& array, const Layout& layout, uint64_t size_bytes) {
  ENCKE_TRY(CheckType(array, layout.dtype));
  if (std::min(layout.shape.size(), array.layout().shape.size()) > 1 &&
      layout.fortran_order != array.layout().fortran_order) {
    return Invalid("one side is in Fortran order and the other is not; transpose the values");
  }
  if (size_bytes == array.size_bytes()) return absl::OkStatus();
  return Invalid("the array has ", array.size_bytes(), " bytes and the other side ", size_bytes,
                 "; take a Slice for part of an array");
}

}  // namespace

absl::StatusOr<DeviceArray> DeviceArray::Slice(uint64_t first, uint64_t count) const {
  if (layout_.shape.empty() || (layout_.fortran_order && layout_.shape.size() > 1)) {
    return Invalid("only an array with a shape, in C order, has rows; take a View of its bytes");
  }
  const uint64_t rows = layout_.shape[0];
  if (count == 0 || count > rows || first > rows - count) {
    return Invalid(count, " rows from ", first, " are not part of an array of ", rows);
  }
  Layout layout = layout_;
  layout.shape[0] = count;
  const uint64_t row_bytes = size_bytes_ / rows;
  return View(first * row_bytes, count * row_bytes, std::move(layout));
}

absl::StatusOr<DeviceArray> DeviceArray::View(uint64_t offset, uint64_t size_bytes,
                                              Layout layout) const {
  if (size_bytes == 0 || size_bytes > size_bytes_ || offset > size_bytes_ - size_bytes) {
    return Invalid(size_bytes, " bytes from ", offset, " are not part of an array of ",
                   size_bytes_);
  }
  uint64_t elements = size_bytes;
  for (const uint64_t extent : layout.shape) {
    if (extent == 0 || elements % extent != 0) {
      return Invalid("the view's shape does not fit its ", size_bytes, " bytes");
    }
    elements /= extent;
  }
  return DeviceArray(allocation_, offset_ + offset, size_bytes, std::move(layout));
}

absl::Status Event::Wait(absl::Time deadline) const { return engine_->Await(*state_, deadline); }

bool Event::done() const { return engine_->StateOf(*state_).outcome.has_value(); }

Event::Report Event::report() const {
  const EventState state = engine_->StateOf(*state_);
  if (!state.device) return {};
  return {*state.device, state.attempts, state.printed, state.seen};
}

void Event::Cancel() const { engine_->Cancel(state_); }

std::optional<v1::Failure::Kind> FailureKindOf(const absl::Status& error) {
  v1::Failure::Kind kind{};
  const auto name = error.GetPayload(kFailureKindUrl);
  return name && v1::Failure::Kind_Parse(std::string(*name), &kind) ? std::optional(kind)
                                                                    : std::nullopt;
}

std::optional<Event::DeviceTimes> Event::device_times() const {
  return engine_->StateOf(*state_).times;
}

Context& Context::operator=(Context&& other) noexcept {
  const Context replaced(std::exchange(engine_, std::exchange(other.engine_, nullptr)));
  return *this;
}

Context::~Context() {
  if (engine_) engine_->Close();
}

const std::string& Context::id() const { return engine_->id(); }

absl::StatusOr<DeviceArray> Context::Allocate(Layout layout, uint64_t size_bytes) {
  ENCKE_ASSIGN(const uint64_t number, engine_->Allocate(size_bytes));
  return DeviceArray(std::make_shared<const Allocation>(engine_, number, size_bytes), 0, size_bytes,
                     std::move(layout));
}

absl::StatusOr<DeviceArray> Context::Zeros(Layout layout, uint64_t element_bytes) {
  uint64_t size_bytes = element_bytes;
  for (const uint64_t extent : layout.shape) {
    if (__builtin_mul_overflow(size_bytes, extent, &size_bytes)) {
      return Invalid("no memory is as large as the array; check its shape");
    }
  }
  return Allocate(std::move(layout), size_bytes);
}

absl::StatusOr<DeviceArray> Context::Upload(const Array& values) {
  ENCKE_ASSIGN(DeviceArray array, Allocate(values.layout(), values.size_bytes()));
  ENCKE_TRY(WriteValues(array, values, /*initializes=*/true).status());
  return array;
}

absl::StatusOr<Event> Context::Write(const DeviceArray& to, const Array& values) {
  return WriteValues(to, values, /*initializes=*/false);
}

absl::StatusOr<Event> Context::WriteValues(const DeviceArray& to, const Array& values,
                                           bool initializes) {
  ENCKE_TRY(CheckFits(to, values.layout(), values.size_bytes()));
  LogEntry entry{.kind = LogEntry::Kind::kWrite, .initializes = initializes};
  ENCKE_ASSIGN(entry.range, RangeOf(to, *engine_));
  ENCKE_ASSIGN(entry.payload, engine_->host_memory().CopyOf(values.source()));
  ENCKE_ASSIGN(auto state, engine_->Add(std::move(entry)));
  return Event(engine_, std::move(state));
}

absl::StatusOr<Event> Context::Copy(const DeviceArray& from, const DeviceArray& to) {
  ENCKE_TRY(CheckFits(to, from.layout(), from.size_bytes()));
  ENCKE_ASSIGN(const Range source, RangeOf(from, *engine_));
  ENCKE_ASSIGN(const Range target, RangeOf(to, *engine_));
  v1::Command command;
  source.CopyTo(*command.mutable_copy()->mutable_from());
  target.CopyTo(*command.mutable_copy()->mutable_to());
  if (schema::Overlap(command.copy().from(), command.copy().to())) {
    return Invalid("the two sides of a copy overlap; copy by way of another array");
  }
  ENCKE_ASSIGN(auto state,
               engine_->Add({.encoded = command.SerializeAsString(), .written = {target}}));
  return Event(engine_, std::move(state));
}

absl::StatusOr<Event> Context::CopyRectangle(const Pitched& from, const Pitched& to,
                                             uint64_t row_bytes, uint64_t rows, uint64_t slices) {
  v1::Command command;
  v1::Command::CopyRectangle& copy = *command.mutable_copy_rectangle();
  copy.set_row_bytes(row_bytes);
  copy.set_rows(rows);
  copy.set_slices(slices);
  const auto describe = [&](const Pitched& given,
                            v1::Command::CopyRectangle::Side& side) -> absl::StatusOr<Range> {
    side.set_row_pitch(given.row_pitch);
    side.set_slice_pitch(given.slice_pitch);
    const std::optional<uint64_t> span = schema::SpanOf(copy, side);
    if (!span) return Invalid("a rectangle is empty, or its pitches are too small for it");
    ENCKE_ASSIGN(const DeviceArray spanned, given.array.View(0, *span));
    ENCKE_ASSIGN(const Range range, RangeOf(spanned, *engine_));
    range.CopyTo(*side.mutable_range());
    return range;
  };
  ENCKE_TRY(describe(from, *copy.mutable_from()).status());
  ENCKE_ASSIGN(const Range target, describe(to, *copy.mutable_to()));
  ENCKE_ASSIGN(auto state,
               engine_->Add({.encoded = command.SerializeAsString(), .written = {target}}));
  return Event(engine_, std::move(state));
}

absl::StatusOr<Event> Context::FillBytes(const DeviceArray& to, const std::string& dtype,
                                         std::span<const char> pattern) {
  ENCKE_TRY(CheckType(to, dtype));
  ENCKE_ASSIGN(const Range target, RangeOf(to, *engine_));
  v1::Command command;
  target.CopyTo(*command.mutable_fill()->mutable_range());
  command.mutable_fill()->set_pattern(pattern.data(), pattern.size());
  if (!schema::PatternFits(pattern.size(), command.fill().range())) {
    return Invalid("a value of ", pattern.size(), " bytes cannot fill the array: its size must be ",
                   "a power of two up to 128, and divide the array's size and offset");
  }
  ENCKE_ASSIGN(auto state,
               engine_->Add({.encoded = command.SerializeAsString(), .written = {target}}));
  return Event(engine_, std::move(state));
}

absl::StatusOr<Event> Context::Launch(const Request& launch) {
  ENCKE_ASSIGN(LaunchCommand bound, LaunchCommand::Bind(launch, *engine_));
  ENCKE_ASSIGN(auto state, engine_->AddLaunch(std::move(bound)));
  return Event(engine_, std::move(state));
}

absl::StatusOr<Event> Context::Launch(const Kernel& kernel, v1::Call call,
                                      std::span<const DeviceArray> arrays) {
  ENCKE_ASSIGN(LaunchCommand bound,
               LaunchCommand::OfCall(kernel, std::move(call), arrays, *engine_));
  ENCKE_ASSIGN(auto state, engine_->AddLaunch(std::move(bound)));
  return Event(engine_, std::move(state));
}

absl::StatusOr<v1::ProgramInterface> Context::Build(const Kernel& program) {
  ENCKE_ASSIGN(const auto state, engine_->AddBuild(program));
  ENCKE_TRY(engine_->Await(*state, absl::InfiniteFuture()));
  v1::ProgramInterface described;
  if (described.ParseFromString(engine_->StateOf(*state).answer)) return described;
  return absl::InternalError("cannot read what the worker tells of the program");
}

absl::StatusOr<Event> Context::ReadBytes(const DeviceArray& from, const std::string& dtype,
                                         std::span<char> bytes, std::shared_ptr<void> owner) {
  ENCKE_TRY(CheckFits(from, {dtype}, bytes.size()));
  LogEntry entry{.kind = LogEntry::Kind::kRead,
                 .destination = std::shared_ptr<char>(std::move(owner), bytes.data())};
  ENCKE_ASSIGN(entry.range, RangeOf(from, *engine_));
  ENCKE_ASSIGN(auto state, engine_->Add(std::move(entry)));
  return Event(engine_, std::move(state));
}

absl::StatusOr<Array> Context::Read(const DeviceArray& from, absl::Time deadline) {
  ENCKE_ASSIGN(const std::shared_ptr<char> memory, AllocateBytes(from.size_bytes()));
  const std::span<char> bytes(memory.get(), from.size_bytes());
  ENCKE_ASSIGN(const Event read, ReadBytes(from, "", bytes, memory));
  ENCKE_TRY(read.Wait(deadline));
  return Array(from.layout(), std::span<const char>(bytes), memory);
}

void Context::Flush() { engine_->Flush(); }

bool Context::AwaitRoom(absl::Time deadline) { return engine_->AwaitRoom(deadline); }

absl::Status Context::Finish(absl::Time deadline) { return engine_->Finish(deadline); }

absl::Status Context::Resume() { return engine_->Resume(); }

ContextStatistics Context::statistics() const { return engine_->statistics(); }

}  // namespace encke::client
