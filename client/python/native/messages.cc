// Shows the broker's messages to Python by reflection, so that the package needs no protobuf.
#include <google/protobuf/wrappers.pb.h>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "client/python/native/bindings.h"

namespace encke::python {
namespace {

using google::protobuf::FieldDescriptor;

const FieldDescriptor& FieldOf(const Message& view, const std::string& name) {
  const FieldDescriptor* field = view.message->GetDescriptor()->FindFieldByName(name);
  if (field == nullptr) throw nb::attribute_error(name.c_str());
  return *field;
}

// `index` is negative unless the field is repeated.
nb::object ValueOf(const Message& view, const FieldDescriptor& field, int index) {
  const google::protobuf::Message& message = *view.message;
  const google::protobuf::Reflection& fields = *message.GetReflection();
#define ENCKE_GET(Type) \
  (index < 0 ? fields.Get##Type(message, &field) : fields.GetRepeated##Type(message, &field, index))
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return nb::cast(ENCKE_GET(Int32));
    case FieldDescriptor::CPPTYPE_INT64:
      return nb::cast(ENCKE_GET(Int64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return nb::cast(ENCKE_GET(UInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return nb::cast(ENCKE_GET(UInt64));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return nb::cast(ENCKE_GET(Double));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return nb::cast(ENCKE_GET(Float));
    case FieldDescriptor::CPPTYPE_BOOL:
      return nb::cast(ENCKE_GET(Bool));
    case FieldDescriptor::CPPTYPE_ENUM: {
      const std::string name = absl::AsciiStrToLower(ENCKE_GET(Enum)->name());
      return nb::cast(std::string(absl::StripPrefix(name, "api_")));
    }
    case FieldDescriptor::CPPTYPE_STRING: {
      const std::string bytes = ENCKE_GET(String);
      if (field.type() == FieldDescriptor::TYPE_STRING) return nb::cast(ValidUtf8(bytes));
      return nb::bytes(bytes.data(), bytes.size());
    }
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return nb::cast(Message{{view.message, &ENCKE_GET(Message)}});
  }
#undef ENCKE_GET
  return nb::none();
}

nb::object GetField(const Message& view, const std::string& name) {
  const FieldDescriptor& field = FieldOf(view, name);
  if (!field.is_repeated()) return ValueOf(view, field, -1);
  nb::list values;
  const int count = view.message->GetReflection()->FieldSize(*view.message, &field);
  for (int i = 0; i < count; ++i) values.append(ValueOf(view, field, i));
  return values;
}

bool HasField(const Message& view, const std::string& name) {
  const FieldDescriptor& field = FieldOf(view, name);
  return !field.is_repeated() && view.message->GetReflection()->HasField(*view.message, &field);
}

// The view is of an Any that holds a StringValue.
std::string TextIn(const Message& view) {
  const google::protobuf::Message& any = *view.message;
  google::protobuf::StringValue text;
  text.ParseFromString(any.GetReflection()->GetString(any, &FieldOf(view, "value")));
  return ValidUtf8(text.value());
}

}  // namespace

void BindMessages(nb::module_& module) {
  nb::class_<Message>(module, "Message")
      .def("__getattr__", GetField)
      .def("has", HasField)
      // A method hides any field of its name, and `text` is a field.
      .def("unpack_text", TextIn)
      .def("serialize", [](const Message& view) {
        const std::string bytes = view.message->SerializeAsString();
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace encke::python
