// The store under test: SQLite, or with ENCKE_TEST_STORE=etcd a cluster of three real members.
#pragma once

#include <filesystem>
#include <memory>

#include "tuplespace/etcd/log.h"
#include "tuplespace/store.h"

namespace encke::tuplespace {

// Opening the same path again opens the same store.
std::unique_ptr<Store> OpenTestStore(const std::filesystem::path& path);

// A pool in this process's own etcd, which starts at the first call.
etcd::Options EtcdPool(const std::string& name);

// Revokes any other leader's lease, and becomes the leader. Returns what the log held.
std::vector<Write> TakeOver(const etcd::Options& options, etcd::SpaceLog& log, Position& position);

}  // namespace encke::tuplespace
