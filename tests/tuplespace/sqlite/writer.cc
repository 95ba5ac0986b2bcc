// Writes to the space in a file until it is killed. Transaction N replaces the tuple "last" and
// adds the tuple "step" N. Once it is durable, N goes to standard output as 8 bytes.
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "tuplespace/journal.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::tuplespace {
namespace {

v1::Transaction Step(uint64_t number) {
  v1::Transaction transaction;
  v1::Tuple& step = *transaction.add_operations()->mutable_out()->mutable_tuple();
  step.set_type("step");
  step.set_key(absl::StrCat(number));
  step.mutable_body()->set_value(std::string(4 * kKiB, 's'));
  v1::Out& last = *transaction.add_operations()->mutable_out();
  last.set_replace(true);
  last.mutable_tuple()->set_type("last");
  last.mutable_tuple()->set_key("last");
  last.mutable_tuple()->mutable_body()->set_value(step.key());
  return transaction;
}

absl::Status WriteForever(const char* file) {
  constexpr int kUnacknowledged = 8;
  ENCKE_ASSIGN(const std::unique_ptr<Store> store, OpenSqliteStore(file));
  ENCKE_ASSIGN(const std::unique_ptr<Space> space, Space::Open(*store, Now()));
  rpc::Loop loop;
  absl::Status status;
  Journal journal(*space, *store, loop, [&](const absl::Status& fatal) { status = fatal; });
  uint64_t steps = space->Read({}, SIZE_MAX).size() - (space->Find("last", "last") ? 1 : 0);
  std::function<void()> step = [&] {
    status.Update(space->Apply(Step(++steps)).status());
    journal.WhenDurable([&, number = steps] {
      if (write(STDOUT_FILENO, &number, sizeof number) < 0) status = SystemError("cannot report");
      step();
    });
  };
  loop.AfterEachTurn([&] {
    if (!status.ok()) loop.Stop();
    space->TakeChanges();
    return journal.Pump(Now());
  });
  for (int i = 0; i < kUnacknowledged; ++i) loop.Post(step);
  loop.Run();
  return status;
}

}  // namespace
}  // namespace encke::tuplespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  encke::DieWithParent();
  encke::Log(encke::tuplespace::WriteForever(argv[1]).message());
  return 1;
}
