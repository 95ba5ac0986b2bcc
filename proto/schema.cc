#include "proto/schema.h"

#include <algorithm>

namespace encke::schema {
namespace {

v1::Tuple& AddWrite(v1::Transaction& transaction, const char* type, const std::string& key,
                    const google::protobuf::Message& body, bool replace) {
  v1::Out& out = *transaction.add_operations()->mutable_out();
  out.set_replace(replace);
  v1::Tuple& tuple = *out.mutable_tuple();
  tuple.set_type(type);
  tuple.set_key(key);
  tuple.mutable_body()->PackFrom(body);
  return tuple;
}

void Select(v1::Match& match, const char* type, const std::string& key) {
  match.mutable_template_()->set_type(type);
  match.mutable_template_()->set_key(key);
}

v1::Value& AddField(v1::Tuple& tuple, const char* name) {
  v1::Field& field = *tuple.add_fields();
  field.set_name(name);
  return *field.mutable_value();
}

}  // namespace

std::string JobKey(const std::string& user, const std::string& id) { return user + "/" + id; }

std::string UserOf(const std::string& job_key) { return job_key.substr(0, job_key.find('/')); }

std::string DecisionKey(const std::string& job_key, uint32_t number) {
  return job_key + "#" + std::to_string(number);
}

std::string ModelKey(const std::string& kernel, const std::string& device) {
  return kernel + "@" + device;
}

std::string CopyKey(const std::string& name, const std::string& worker) {
  return name + "@" + worker;
}

std::string LinkKey(const std::string& from, const std::string& to) { return from + ">" + to; }

v1::Tuple& AddOut(v1::Transaction& transaction, const char* type, const std::string& key,
                  const google::protobuf::Message& body) {
  return AddWrite(transaction, type, key, body, /*replace=*/false);
}

v1::Tuple& AddPut(v1::Transaction& transaction, const char* type, const std::string& key,
                  const google::protobuf::Message& body) {
  return AddWrite(transaction, type, key, body, /*replace=*/true);
}

void AddRemove(v1::Transaction& transaction, const char* type, const std::string& key) {
  v1::Match& match = *transaction.add_operations()->mutable_in();
  Select(match, type, key);
  match.set_optional(true);
  match.set_even_taken(true);
}

void AddSettle(v1::Transaction& transaction, uint64_t id, uint64_t lease) {
  v1::Settle& settle = *transaction.add_operations()->mutable_settle();
  settle.set_id(id);
  settle.set_lease(lease);
}

v1::Match& AddRead(v1::Transaction& transaction, const char* type, const std::string& key) {
  v1::Match& match = *transaction.add_operations()->mutable_rd();
  Select(match, type, key);
  return match;
}

void SetField(v1::Tuple& tuple, const char* name, const std::string& text) {
  AddField(tuple, name).set_text(text);
}

void SetField(v1::Tuple& tuple, const char* name, int64_t integer) {
  AddField(tuple, name).set_integer(integer);
}

bool HasField(const v1::Tuple& tuple, const char* name) {
  return std::ranges::find(tuple.fields(), name, &v1::Field::name) != tuple.fields().end();
}

std::string TextField(const v1::Tuple& tuple, const char* name) {
  const auto field = std::ranges::find(tuple.fields(), name, &v1::Field::name);
  return field == tuple.fields().end() ? "" : field->value().text();
}

void Embed(const v1::Tuple& tuple, int number, google::protobuf::Message& message) {
  message.GetReflection()->MutableUnknownFields(&message)->AddLengthDelimited(number,
                                                                              tuple.body().value());
}

v1::Template Where(const char* type, const char* field, const std::string& text) {
  v1::Template pattern;
  pattern.set_type(type);
  v1::Condition& condition = *pattern.add_conditions();
  condition.set_field(field);
  condition.mutable_equals()->set_text(text);
  return pattern;
}

}  // namespace encke::schema
