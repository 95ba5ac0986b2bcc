// The pool's tuples: their types, keys and fields, and the operations that write and take them.
#pragma once

#include <cstdint>
#include <string>

#include "encke/v1/tuples.pb.h"

namespace encke::schema {

// The types that the broker writes. Each comment gives the key and, after a semicolon, the fields.
inline constexpr char kBroker[] = "broker";                 // key: "leader"
inline constexpr char kKernel[] = "kernel";                 // key: the source's hash
inline constexpr char kRequest[] = "request";               // key: JobKey; kernel
inline constexpr char kAssignment[] = "assignment";         // key: see assignment.h; worker
inline constexpr char kDecision[] = "decision";             // key: DecisionKey
inline constexpr char kResult[] = "result";                 // key: JobKey; kernel, state
inline constexpr char kDrain[] = "drain";                   // key: a worker's name or a device's id
inline constexpr char kBuffer[] = "buffer";                 // key: USER/ID
inline constexpr char kRecipe[] = "recipe";                 // key: JobKey; kernel
inline constexpr char kMove[] = "move";                     // key: MoveKey; drains
inline constexpr char kHolder[] = "holder";                 // key: a client's name for itself
inline constexpr char kMirror[] = "mirror";                 // key: a name in the broker's store
inline constexpr char kRestore[] = "restore";               // key: a client's name for it
inline constexpr char kToken[] = "credential";              // key: its id; worker, for a worker's
inline constexpr char kAudit[] = "audit";                   // no key
inline constexpr char kReceipt[] = "job-receipt";           // key: JobKey
inline constexpr char kEvacuation[] = "worker-evacuation";  // key: a worker's name
inline constexpr char kContext[] = "device-context";        // key: JobKey
inline constexpr char kRetry[] = "job-retry";               // key: JobKey; kernel
inline constexpr char kUsage[] = "user-usage";              // key: USER/DAY
inline constexpr char kTuningModel[] = "tuning-model";      // key: TuningKey; kernel

// The types that workers write.
inline constexpr char kWorker[] = "worker";               // key: its name
inline constexpr char kDevice[] = "device";               // key: its id; worker, kind, memory
inline constexpr char kModel[] = "model";                 // key: ModelKey
inline constexpr char kReport[] = "report";               // key: that of its assignment
inline constexpr char kTransfer[] = "transfer";           // key: JobKey or MoveKey
inline constexpr char kInputWait[] = "input-wait";        // key: that of the attempt's assignment
inline constexpr char kCopy[] = "copy";                   // key: CopyKey
inline constexpr char kLink[] = "link";                   // key: LinkKey
inline constexpr char kContextUsage[] = "context-usage";  // key: that of its assignment

// The most jobs or buffers that one call may drop, forget or mark as fetched.
inline constexpr int kMaxNamesPerCall = 1000;

inline constexpr char kLeaderKey[] = "leader";
// The user of all callers in a pool without an authority, and of the owner of a broker's socket.
inline constexpr char kDefaultUser[] = "default";
// In the broker's store, a binary's name has this after its user's prefix.
inline constexpr char kBinaryPrefix[] = "binary-";
// On a worker: the id of the token with which it joined.
inline constexpr char kTokenField[] = "token";
// On a kernel: the user who sent it first.
inline constexpr char kUserField[] = "user";
// Marks the request and the result of a job whose large buffers are in the broker's store, and a
// kernel whose binary is there.
inline constexpr char kStagedField[] = "staged";
// Marks the result of a job that keeps buffers in the pool.
inline constexpr char kKeepsField[] = "keeps";
// On a move that the broker has asked for: the draining worker from which it saves a buffer, or
// kOutside for a copy to a cluster's store.
inline constexpr char kDrainsField[] = "drains";
// On the request and the result of a job in a batch: USER/BATCH.
inline constexpr char kBatchField[] = "batch";
// On a result: the job's state, in lower case.
inline constexpr char kStateField[] = "state";
// Marks the decision of an attempt that has ended, and that was tuned or had a trial.
inline constexpr char kTunedField[] = "tuned";
// Marks a holder whose client has closed its stream, or died.
inline constexpr char kClosedField[] = "closed";
// The kernel's hash. For steps or variants, all their kernels' hashes, separated by spaces.
inline constexpr char kKernelField[] = "kernel";

// USER/ID, which is also the form of a buffer's key.
std::string JobKey(const std::string& user, const std::string& id);
std::string UserOf(const std::string& job_key);
std::string DecisionKey(const std::string& job_key, uint32_t number);
std::string ModelKey(const std::string& kernel, const std::string& device);
// Stands for clients and the broker, as the source of a link.
inline constexpr char kOutside[] = "(outside)";
std::string CopyKey(const std::string& name, const std::string& worker);
std::string LinkKey(const std::string& from, const std::string& to);

// Adds a write that fails if the key is in use. Returns the tuple, for setting fields or a lease.
v1::Tuple& AddOut(v1::Transaction& transaction, const char* type, const std::string& key,
                  const google::protobuf::Message& body);
// Like AddOut, but replaces any tuple with that key.
v1::Tuple& AddPut(v1::Transaction& transaction, const char* type, const std::string& key,
                  const google::protobuf::Message& body);
// Removes the tuple if there is one, even if it is taken.
void AddRemove(v1::Transaction& transaction, const char* type, const std::string& key);
// Removes a tuple that was taken under this lease, and fails if the lease no longer holds it.
void AddSettle(v1::Transaction& transaction, uint64_t id, uint64_t lease);
// Reads the tuple, and fails if there is none, unless the returned match is made optional.
v1::Match& AddRead(v1::Transaction& transaction, const char* type, const std::string& key);

void SetField(v1::Tuple& tuple, const char* name, const std::string& text);
void SetField(v1::Tuple& tuple, const char* name, int64_t integer);
bool HasField(const v1::Tuple& tuple, const char* name);
// Empty if the tuple has no such field.
std::string TextField(const v1::Tuple& tuple, const char* name);

// A template that matches the tuples of a type that have this text in a field.
v1::Template Where(const char* type, const char* field, const std::string& text);

// Makes `message` encode with a tuple's body as its field `number`, which spares parsing the body
// only to encode it again. The field cannot be read back from `message`.
void Embed(const v1::Tuple& tuple, int number, google::protobuf::Message& message);

// Parses a body that is known to be a `Message`. The broker validates the tuples that others write.
template <typename Message>
Message Body(const v1::Tuple& tuple) {
  Message message;
  message.ParseFromString(tuple.body().value());
  return message;
}

}  // namespace encke::schema
