// Frees what nothing refers to: buffers, the recipes behind them, and the workers' copies.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "broker/buffers/catalog.h"

namespace encke::broker {

class BufferCollector {
 public:
  BufferCollector(const tuplespace::Space& space, BufferCatalog& catalog)
      : space_(space), catalog_(catalog) {}

  // The catalog must have observed the change first.
  void Observe(const tuplespace::Change& change);
  // The catalog's consumers must be up to date.
  std::vector<v1::Transaction> Step();

 private:
  using Counts = absl::flat_hash_map<std::string, size_t>;

  void ObserveBuffer(const tuplespace::Change& change);
  void ObserveRecipe(const tuplespace::Change& change);
  void ObserveCopy(const tuplespace::Change& change);
  void CollectBuffer(const std::string& key, std::vector<v1::Transaction>& transactions) const;
  void DiscardCopies(std::vector<v1::Transaction>& transactions);

  const tuplespace::Space& space_;
  BufferCatalog& catalog_;
  // How many recipes have each buffer as an input, and how many buffers each job still has.
  Counts recipes_by_input_;
  Counts buffers_by_job_;
  absl::flat_hash_map<std::string, std::set<std::string>> buffers_by_holder_;

  std::set<std::string> buffers_to_check_;
  std::set<std::string> recipes_to_check_;
  // By worker and name: copies that may belong to no buffer, with what they were made for.
  std::map<std::string, std::map<std::string, std::string>> copies_to_check_;
  // Workers that may have gone and left a discard assignment behind.
  std::set<std::string> workers_to_check_;
  std::set<std::string> mirrors_to_check_;
};

}  // namespace encke::broker
