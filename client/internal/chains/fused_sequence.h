// Builds one sequence that does the work of consecutive jobs of a chain. Their intermediate buffers
// become a few arrays, which are used again once no later job reads them.
#pragma once

#include <map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/internal/chains/chain_link.h"

namespace encke::client {

// For each buffer, how many arguments of the jobs that are held back take it.
using ReaderCounts = absl::flat_hash_map<const BufferState*, int>;

class FusedSequence {
 public:
  // A buffer of one of the jobs that a later job takes, and the sequence's buffer that replaces it.
  struct Product {
    BufferState* original;
    Buffer kept;
  };

  explicit FusedSequence(const ReaderCounts& readers) : readers_(readers) {}

  // Returns false, and changes nothing, if the job cannot be the next step. That is so if anything
  // but the held jobs has a handle to one of its buffers, which must then exist under its own id.
  bool TryAdd(const ChainLink& link);
  // The size of the sequence's arrays.
  uint64_t bytes() const { return bytes_; }
  PreparedRequest Finish(std::vector<Product>& products) &&;

 private:
  // A buffer whose bytes are now in one of the sequence's arrays.
  struct Value {
    int array;
    // The arguments that take it, among the held jobs that have not been added.
    int readers;
    // A step made it. Otherwise it is an input of the sequence, which no step writes.
    bool is_product;
  };

  int ReadersOf(const BufferState& buffer) const;
  bool Fits(const PreparedRequest& job, const v1::Call& call) const;
  bool OwnsItsBuffers(const PreparedRequest& job, const v1::Call& call) const;
  void Start(const v1::Submission& first);
  int AddArray(v1::Array array);
  // These give the array for one buffer argument.
  int TakeInput(const Buffer& input, const v1::Binding& binding);
  int TakeConstant(const v1::Array& array);
  std::optional<int> TakeSpare(const v1::Array& zeros);
  void AddSpare(int array);
  void AddStep(const PreparedRequest& job, const v1::Call& call);

  const ReaderCounts& readers_;
  PreparedRequest sequence_;
  std::string settings_;
  absl::flat_hash_map<BufferState*, Value> values_;
  // Arrays by their serialized content, and spare ones by their serialized layout.
  std::map<std::string, int> constants_;
  std::multimap<std::string, int> spares_;
  uint64_t bytes_ = 0;
  uint64_t message_bytes_ = 0;
};

}  // namespace encke::client
