#pragma once

#include <functional>

#include "base/status.h"
#include "transport/store.h"

namespace encke::transport {

// A store whose disk fails or hangs: each Commit and BeginGet calls `fault` instead.
class FaultyStore : public Store {
 public:
  FaultyStore(Store& real, std::function<absl::Status()> fault)
      : real_(real), fault_(std::move(fault)) {}

  absl::StatusOr<std::unique_ptr<Incoming>> BeginPut(const std::string& buffer,
                                                     uint64_t size_bytes) override {
    ENCKE_ASSIGN(std::unique_ptr<Incoming> incoming, real_.BeginPut(buffer, size_bytes));
    return std::make_unique<FailingWriter>(std::move(incoming), fault_);
  }
  absl::StatusOr<std::unique_ptr<Outgoing>> BeginGet(const std::string& /*buffer*/) override {
    return fault_();
  }
  void Release(const std::string& buffer) override { real_.Release(buffer); }

 private:
  struct FailingWriter : Incoming {
    FailingWriter(std::unique_ptr<Incoming> incoming, std::function<absl::Status()> failure)
        : real(std::move(incoming)), fault(std::move(failure)) {}
    Contents contents() const override { return real->contents(); }
    absl::Status Commit(const std::string& /*checksum*/) override { return fault(); }

    std::unique_ptr<Incoming> real;
    std::function<absl::Status()> fault;
  };

  Store& real_;
  const std::function<absl::Status()> fault_;
};

}  // namespace encke::transport
