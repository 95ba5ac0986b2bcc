// The pool's tuples: their types, keys and fields, and the operations that write and take them.
#pragma once

#include <cstdint>
#include <string>

#include "encke/v1/tuples.pb.h"

namespace encke::schema {

// Written by the broker.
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

// Written by workers.
inline constexpr char kWorker[] = "worker";         // key: its name
inline constexpr char kDevice[] = "device";         // key: its id; worker, kind, memory
inline constexpr char kModel[] = "model";           // key: ModelKey
inline constexpr char kReport[] = "report";         // key: JobKey
inline constexpr char kTransfer[] = "transfer";     // key: JobKey
inline constexpr char kInputWait[] = "input-wait";  // key: that of the attempt's assignment
inline constexpr char kCopy[] = "copy";             // key: CopyKey
inline constexpr char kLink[] = "link";             // key: LinkKey

// The most jobs or buffers that one call may drop, forget or mark as fetched.
inline constexpr int kMaxNamesPerCall = 1000;

inline constexpr char kLeaderKey[] = "leader";
// Whoever has no identity: all in a pool without an authority, and the owner of a broker's socket.
inline constexpr char kDefaultUser[] = "default";
// What follows its user's prefix in the name of a binary in the broker's store.
inline constexpr char kBinaryPrefix[] = "binary-";
// On a worker: the id of the token with which it joined.
inline constexpr char kTokenField[] = "token";
// On a kernel: who sent it first.
inline constexpr char kUserField[] = "user";
// Only the request and result of a job whose large buffers are in the broker's store have it,
// and a kernel whose binary is.
inline constexpr char kStagedField[] = "staged";
// Only the result of a job that keeps buffers has it.
inline constexpr char kKeepsField[] = "keeps";
// On a move that the broker has asked for: the draining worker from which it saves a buffer, or
// kOutside.
inline constexpr char kDrainsField[] = "drains";
// On a holder whose client has closed its stream, or died.
inline constexpr char kClosedField[] = "closed";
// For steps or variants, their kernels' hashes between spaces.
inline constexpr char kKernelField[] = "kernel";

// Also the key of a buffer.
std::string JobKey(const std::string& user, const std::string& id);
std::string UserOf(const std::string& job_key);
std::string DecisionKey(const std::string& job_key, uint32_t number);
std::string ModelKey(const std::string& kernel, const std::string& device);
// The link by which a worker gets buffers from clients and from the broker is from this.
inline constexpr char kOutside[] = "(outside)";
std::string CopyKey(const std::string& name, const std::string& worker);
std::string LinkKey(const std::string& from, const std::string& to);

// Adds an out that fails if the key is in use, and gives the tuple for more to be set.
v1::Tuple& AddOut(v1::Transaction& transaction, const char* type, const std::string& key,
                  const google::protobuf::Message& body);
// The same, but it replaces a tuple with that key.
v1::Tuple& AddPut(v1::Transaction& transaction, const char* type, const std::string& key,
                  const google::protobuf::Message& body);
// Removes the tuple if there is one, even if it is taken.
void AddRemove(v1::Transaction& transaction, const char* type, const std::string& key);
// Removes a tuple that was taken under this lease, and fails if it is held no longer.
void AddSettle(v1::Transaction& transaction, uint64_t id, uint64_t lease);
// Reads the tuple, and fails if there is none.
void AddRead(v1::Transaction& transaction, const char* type, const std::string& key);

void SetField(v1::Tuple& tuple, const char* name, const std::string& text);
void SetField(v1::Tuple& tuple, const char* name, int64_t integer);
bool HasField(const v1::Tuple& tuple, const char* name);
// Empty if it has no such field.
std::string TextField(const v1::Tuple& tuple, const char* name);

// The tuples of a type with this text in a field.
v1::Template Where(const char* type, const char* field, const std::string& text);

// Makes `message` encode with a tuple's body as its field `number`, which spares parsing the body
// only to encode it again. The field cannot be read back from `message`.
void Embed(const v1::Tuple& tuple, int number, google::protobuf::Message& message);

// For a tuple whose body is known to be a `Message`: the broker checks those that others write.
template <typename Message>
Message Body(const v1::Tuple& tuple) {
  Message message;
  message.ParseFromString(tuple.body().value());
  return message;
}

}  // namespace encke::schema
