// The pool's tuples: their types, keys and fields, and the operations that write and take them.
#pragma once

#include <cstdint>
#include <string>

#include "encke/v1/tuples.pb.h"

namespace encke::schema {

// Written by the broker.
inline constexpr char kBroker[] = "broker";          // key: "leader"
inline constexpr char kKernel[] = "kernel";          // key: the source's hash
inline constexpr char kRequest[] = "request";        // key: JobKey; kernel
inline constexpr char kAssignment[] = "assignment";  // key: JobKey; worker
inline constexpr char kDecision[] = "decision";      // key: DecisionKey
inline constexpr char kResult[] = "result";          // key: JobKey; kernel, state
inline constexpr char kDrain[] = "drain";            // key: a worker's name or a device's id

// Written by workers.
inline constexpr char kWorker[] = "worker";      // key: its name
inline constexpr char kDevice[] = "device";      // key: its id; worker, kind, memory
inline constexpr char kModel[] = "model";        // key: ModelKey
inline constexpr char kReport[] = "report";      // key: JobKey
inline constexpr char kTransfer[] = "transfer";  // key: JobKey

inline constexpr char kLeaderKey[] = "leader";
// Only the request and result of a job whose large buffers are in the broker's store have it.
inline constexpr char kStagedField[] = "staged";

std::string JobKey(const std::string& user, const std::string& id);
std::string DecisionKey(const std::string& job_key, uint32_t number);
std::string ModelKey(const std::string& kernel, const std::string& device);

// Adds an out that fails if the key is in use, and gives the tuple for more to be set.
v1::Tuple& AddOut(v1::Transaction& transaction, const char* type, const std::string& key,
                  const google::protobuf::Message& body);
// The same, but it replaces a tuple with that key.
v1::Tuple& AddPut(v1::Transaction& transaction, const char* type, const std::string& key,
                  const google::protobuf::Message& body);
// Removes the tuple if there is one, even if it is taken.
void AddRemove(v1::Transaction& transaction, const char* type, const std::string& key);
// Reads the tuple, and fails if there is none.
void AddRead(v1::Transaction& transaction, const char* type, const std::string& key);

void SetField(v1::Tuple& tuple, const char* name, const std::string& text);
void SetField(v1::Tuple& tuple, const char* name, int64_t integer);
bool HasField(const v1::Tuple& tuple, const char* name);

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
