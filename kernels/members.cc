#include "kernels/members.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/scalars.h"

namespace encke::kernels {
namespace {

// One field of a structured type. For bit-fields, `format` is empty and `bytes` covers them all.
struct DtypeField {
  std::string name;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  std::string format;
};

uint64_t BytesOfMember(const v1::Member& member) { return MemberView::Of(member).bytes(); }

std::string RecordFormat(const MemberView& record);

DtypeField FieldFor(const MemberView& member, uint64_t offset) {
  DtypeField field{std::string(member.name), offset, member.bytes()};
  if (const ScalarType* type = FindScalar(member.scalar)) {
    field.format = absl::StrCat("'", type->dtype, "'");
    if (member.elements == 1) field.bytes = member.lanes * type->bytes();
  } else {
    field.format =
        member.has_members() ? RecordFormat(member) : absl::StrCat("'|V", member.stride, "'");
  }
  const std::vector<uint64_t> shape = FieldShape(member);
  if (!shape.empty()) {
    absl::StrAppend(&field.format, ", (", absl::StrJoin(shape, ", "),
                    shape.size() == 1 ? ",)" : ")");
  }
  if (field.name.empty()) field.name = "elements";
  return field;
}

void CollectFields(const MemberView& record, uint64_t base, std::vector<DtypeField>& fields) {
  const v1::Member* largest = &*std::ranges::max_element(*record.members, {}, BytesOfMember);
  for (const v1::Member& declared : *record.members) {
    if (record.is_union && &declared != largest) continue;
    const MemberView member = MemberView::Of(declared);
    const uint64_t offset = base + declared.offset_bytes();
    if (member.scalar == kBitField) {
      if (fields.empty() || !fields.back().format.empty() ||
          fields.back().offset + fields.back().bytes < offset) {
        fields.push_back({"packed_bits", offset});
      }
      fields.back().bytes = offset + member.bytes() - fields.back().offset;
    } else if (member.name.empty() && member.has_members() && declared.shape().empty()) {
      CollectFields(member, offset, fields);
    } else {
      fields.push_back(FieldFor(member, offset));
    }
  }
}

std::string BitsFormat(uint64_t bytes) {
  const ScalarType* word = FindScalar('u', bytes);
  return word != nullptr ? absl::StrCat("'", word->dtype, "'")
                         : absl::StrCat("'|u1', (", bytes, ",)");
}

std::string RecordFormat(const MemberView& record) {
  std::vector<DtypeField> fields;
  CollectFields(record, 0, fields);
  std::vector<std::string> items;
  absl::flat_hash_set<std::string> names;
  uint64_t end = 0;
  const auto pad_to = [&](uint64_t offset) {
    if (offset > end) items.push_back(absl::StrCat("('', '|V", offset - end, "')"));
  };
  for (DtypeField& field : fields) {
    // With [[no_unique_address]], a member can lie in the padding of another.
    if (field.offset < end) return absl::StrCat("'|V", record.stride, "'");
    pad_to(field.offset);
    // A class may hide a member of its base.
    while (!names.insert(field.name).second) field.name += '_';
    items.push_back(absl::StrCat("('", field.name, "', ",
                                 field.format.empty() ? BitsFormat(field.bytes) : field.format,
                                 ")"));
    end = field.offset + field.bytes;
  }
  pad_to(record.stride);
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

}  // namespace

MemberView MemberView::Of(const v1::Member& member) {
  MemberView view{.name = member.name(),
                  .scalar = member.scalar(),
                  .type_name = member.type_name(),
                  .elements = member.count(),
                  .stride = member.element_bytes(),
                  .is_union = member.is_union(),
                  .members = &member.members(),
                  .dimensions = &member.shape()};
  const ScalarType* type = FindScalar(member.scalar());
  if (type == nullptr) return view;
  // Stored signatures from early readers have only a scalar and a count.
  if (view.stride == 0) view.stride = type->bytes();
  if (view.stride > type->bytes() && !member.shape().empty()) {
    view.lanes = *member.shape().rbegin();
    view.elements /= view.lanes;
  }
  return view;
}

MemberView MemberView::Of(const v1::Parameter& parameter) {
  return {.scalar = parameter.scalar(),
          .stride = parameter.element_bytes(),
          .lanes = parameter.lanes(),
          .is_union = parameter.is_union(),
          .members = &parameter.members()};
}

std::vector<uint64_t> FieldShape(const MemberView& member) {
  if (member.dimensions == nullptr) return {};
  std::vector<uint64_t> shape(member.dimensions->begin(), member.dimensions->end());
  if (shape.empty() && member.elements > 1) shape = {member.elements};
  if (member.lanes > 1 && member.elements > 1) {
    shape.back() = member.stride / FindScalar(member.scalar)->bytes();
  }
  return shape;
}

bool HasPadding(const MemberView& member) {
  if (const ScalarType* type = FindScalar(member.scalar)) {
    return member.lanes * type->bytes() < member.stride;
  }
  if (!member.has_members()) return false;
  uint64_t end = 0;
  for (const v1::Member& inner : *member.members) {
    if (inner.offset_bytes() > end || HasPadding(MemberView::Of(inner))) return true;
    end = std::max(end, inner.offset_bytes() + BytesOfMember(inner));
  }
  return end < member.stride;
}

std::string StructuredDtype(const v1::Parameter& parameter) {
  if (parameter.members().empty()) return "";
  std::string dtype = RecordFormat(MemberView::Of(parameter));
  if (dtype.front() != '[' || dtype.size() > kMaxDtypeBytes) dtype.clear();
  return dtype;
}

}  // namespace encke::kernels
