// What was typed for each command. Values that need more than CLI11 to read are still text.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace encke::cli {

using Words = std::vector<std::string>;
using OptionalText = std::optional<std::string>;

// Accepted before or after any command's name.
struct CommonFlags {
  std::string brokers;
  std::string token;
  std::string as_user;
  bool insecure = false;
  bool tcp_only = false;
  bool no_rdma = false;
  bool json = false;
};

// For broker, worker, up and init.
struct DaemonFlags {
  OptionalText config;
  // Of each flag that a variable or the file has set.
  std::map<std::string, std::string> origins;
  OptionalText log_format;
  bool log_jobs = false;
  OptionalText state;
  OptionalText authority;
  Words limits;

  Words listen;
  bool trusted_fabric = false;
  OptionalText retain_age;
  OptionalText retain_records;
  OptionalText retain_buffers;
  OptionalText retain_silent;
  OptionalText web;
  OptionalText web_cert;
  OptionalText web_key;

  OptionalText etcd;
  OptionalText pool;
  OptionalText advertise;
  OptionalText etcd_quota;
  OptionalText etcd_ca;
  OptionalText etcd_cert;
  OptionalText etcd_key;

  OptionalText name;
  Words labels;
  Words data_ips;
  OptionalText buffer_memory;
  OptionalText lease;
  OptionalText ready_file;
  bool no_calibration = false;
  bool binaries_only = false;
  bool no_sandbox = false;
  Words sandbox_readable;
  Words sandbox_writable;
  Words sandbox_variables;
};

struct RunFlags {
  std::string source;
  std::string kernel;
  std::string api;
  Words defines;
  Words include_dirs;
  Words includes;
  Words build_options;
  std::string binary;
  std::string board;
  Words variants;
  bool no_port = false;

  OptionalText global;
  OptionalText local;
  OptionalText grid;
  OptionalText block;
  OptionalText offset;
  OptionalText shared;

  Words arguments;
  Words symbols;
  Words outputs;
  Words keep;
  std::string order;
  OptionalText repeat;
  Words swaps;
  bool rdma_only = false;

  Words require;
  Words prefer;
  OptionalText priority;
  OptionalText timeout;
  OptionalText device_timeout;
  OptionalText id;
  bool detach = false;
  bool dry_run = false;
};

struct WaitFlags {
  std::string id;
  Words outputs;
  OptionalText timeout;
};

// For jobs and trace.
struct JobFilters {
  Words states;
  std::string kernel;
  std::string worker;
  OptionalText since;
  bool unfetched = false;
  bool all_users = false;
  OptionalText limit;
  std::string page;
};

struct ForgetFlags {
  Words ids;
  bool all = false;
};

struct TraceFlags {
  Words ids;
  OptionalText file;
};

struct TopFlags {
  std::string interval = "1s";
  OptionalText count;
};

struct BufferFlags {
  std::string id;
  // For drop.
  Words ids;
  std::string file;
  std::string worker;
  std::string order;
  OptionalText range;
  OptionalText timeout;
  bool rdma_only = false;
};

struct ModelFlags {
  // For show and export: a name, or the start of a hash.
  std::string kernel;
  std::string file;
  std::string history;
  std::string query;
};

struct TupleFlags {
  std::string type;
  // Fields for out, and otherwise conditions.
  Words terms;
  std::string key;
  OptionalText id;
  OptionalText body;
  bool replace = false;

  OptionalText lease;
  OptionalText ttl;
  bool revoke = false;

  OptionalText wait;
  OptionalText limit;
  bool all = false;
  bool existing = false;

  std::string file = "/dev/stdin";
};

struct TokenFlags {
  std::string role;
  std::string name;
  OptionalText expires;
};

struct FabricFlags {
  Words scripts;
  Words only;
  Words settings;
  Words workers;
  OptionalText listen;
  OptionalText connect;
  OptionalText address;
  OptionalText junit;
  OptionalText timeout;
  OptionalText case_timeout;
  bool both = false;
  bool strict = false;
  bool list = false;
};

struct BenchFlags {
  bool quick = false;
  bool tcp = false;
  bool chain = false;
  OptionalText serve_echo;
};

struct Flags {
  CommonFlags common;
  DaemonFlags daemon;
  RunFlags run;
  WaitFlags wait;
  JobFilters jobs;
  ForgetFlags forget;
  TraceFlags trace;
  TopFlags top;
  BufferFlags buffer;
  ModelFlags model;
  TupleFlags tuples;
  TokenFlags token;
  FabricFlags fabric;
  BenchFlags bench;
  // The job of cancel and explain; the worker or device of drain and resume; the file of backup
  // and restore; the token to revoke; the kind of manual.
  std::string subject;
};

}  // namespace encke::cli
