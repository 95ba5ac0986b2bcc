#include "kernels/record_matcher.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/plain_dtypes.h"
#include "kernels/scalars.h"

namespace encke::kernels {
namespace {

using DataField = numpy::ElementType::Field;

// Only contrived types reach this, since an array that is uniform on both sides costs one step.
constexpr int64_t kMaxMatchSteps = 1 << 18;
constexpr size_t kMaxPathBytes = 128;

// A field of the data, or a member, and the offset of its first byte.
struct LocatedField {
  const DataField* field;
  uint64_t offset;
};
struct LocatedMember {
  MemberView member;
  uint64_t offset = 0;
  // The member is not nested in a named member.
  bool direct = false;
  bool in_union = false;
};

// Maps a NameKey to the members that it could refer to.
using NameIndex = absl::flat_hash_map<std::string, std::vector<LocatedMember>>;

// Normalises a name, so that pos_x, posX and pos.x all refer to the member x of pos.
std::string NameKey(absl::string_view name) {
  std::string key = absl::AsciiStrToLower(name);
  std::erase_if(key, [](char c) { return c == '_' || c == '.'; });
  return key;
}

void IndexLanes(const LocatedMember& vector, const std::string& path, NameIndex& index) {
  const MemberView& whole = vector.member;
  const ScalarType* type = FindScalar(whole.scalar);
  if (type == nullptr || whole.lanes < 2 || whole.lanes > 4) return;
  const auto add = [&](absl::string_view name, uint64_t lane) {
    const MemberView member{.name = name, .scalar = whole.scalar, .stride = type->bytes()};
    index[absl::StrCat(path, name)].push_back({member, vector.offset + lane * type->bytes()});
  };
  for (uint64_t lane = 0; lane < whole.lanes; ++lane) {
    add(absl::string_view("xyzw").substr(lane, 1), lane);
  }
  if (whole.lanes != 2) return;
  for (const char* name : {"re", "real"}) add(name, 0);
  for (const char* name : {"im", "imag"}) add(name, 1);
}

// Indexes only the first element of an array of structs.
void IndexMembers(const LocatedMember& parent, const std::string& path, NameIndex& index) {
  if (path.size() < kMaxPathBytes) IndexLanes(parent, path, index);
  if (!parent.member.has_members()) return;
  for (const v1::Member& member : *parent.member.members) {
    const LocatedMember place{MemberView::Of(member), parent.offset + member.offset_bytes(),
                              path.empty(), parent.in_union || parent.member.is_union};
    const std::string key = NameKey(member.name());
    const std::string inner = path.size() < kMaxPathBytes ? path + key : path;
    if (!key.empty()) index[key].push_back(place);
    if (!key.empty() && !path.empty() && inner != path) index[inner].push_back(place);
    IndexMembers(place, inner, index);
  }
}

// The smallest struct or vector in `scope` that holds all of these bytes.
LocatedMember Innermost(LocatedMember scope, uint64_t offset, uint64_t bytes) {
  while (scope.member.stride > bytes && scope.member.has_members() && !scope.member.is_union) {
    const Members& members = *scope.member.members;
    const auto after =
        std::ranges::upper_bound(members, offset - scope.offset, {}, &v1::Member::offset_bytes);
    if (after == members.begin()) break;
    const MemberView inner = MemberView::Of(*(after - 1));
    const uint64_t first = scope.offset + (after - 1)->offset_bytes();
    const uint64_t element = (offset - first) / inner.stride;
    const uint64_t begin = first + element * inner.stride;
    if (element >= inner.elements || offset + bytes > begin + inner.stride) break;
    scope = {inner, begin};
  }
  return scope;
}

bool IsPadding(const DataField& field) { return field.name.empty() && field.type.dtype[1] == 'V'; }

class RecordMatcher {
 public:
  explicit RecordMatcher(numpy::ElementType type)
      : data_{.type = std::move(type), .bytes = UINT64_MAX} {}

  absl::Status Match(const MemberView& wanted) {
    ENCKE_TRY(MatchMember(wanted, 0));
    // Field names can refer to a vector's components only if a record is exactly one element.
    if (data_.type.bytes != wanted.stride) return absl::OkStatus();
    return MatchNames(data_.type, 0, {wanted});
  }

 private:
  absl::Status Step() {
    return --steps_left_ >= 0 ? absl::OkStatus()
                              : Invalid("its type and the data's are too unlike to compare");
  }

  // The nested fields that hold this byte, from the whole data down to an unstructured field.
  std::vector<LocatedField> FieldsAt(uint64_t offset) const {
    std::vector<LocatedField> path = {{&data_, 0}};
    while (!path.back().field->type.fields.empty()) {
      const numpy::ElementType& record = path.back().field->type;
      const uint64_t within = (offset - path.back().offset) % record.bytes;
      const DataField& field = record.FieldAt(within);
      path.push_back({&field, offset - within + field.offset});
    }
    return path;
  }

  // How many elements from `offset` on cover data of the same types, and so need only one check.
  uint64_t CountEquivalent(uint64_t offset, uint64_t stride) const {
    for (const auto& [field, begin] : FieldsAt(offset)) {
      const std::optional<PlainDtype> plain = PlainDtype::Parse(field->type.dtype);
      if (stride % (plain ? plain->unit_bytes() : field->type.bytes) != 0) continue;
      return std::max<uint64_t>((field->bytes - (offset - begin)) / stride, 1);
    }
    return 1;
  }

  absl::Status MatchMember(const MemberView& member, uint64_t offset) {
    for (uint64_t i = 0; i < member.elements;) {
      const uint64_t at = offset + i * member.stride;
      ENCKE_TRY(Step());
      ENCKE_TRY(MatchElement(member, at));
      i += std::min(CountEquivalent(at, member.stride), member.elements - i);
    }
    return absl::OkStatus();
  }

  absl::Status MatchElement(const MemberView& member, uint64_t offset) {
    if (const ScalarType* type = FindScalar(member.scalar)) {
      for (uint64_t lane = 0; lane < member.lanes; ++lane) {
        ENCKE_TRY(MatchNumber(member, *type, offset + lane * type->bytes()));
      }
      return absl::OkStatus();
    }
    if (!member.has_members()) return MatchBytes(member, offset);
    if (member.is_union) return MatchUnion(member, offset);
    if (!member.name.empty()) enclosing_.push_back(member.name);
    absl::Status status;
    for (const v1::Member& inner : *member.members) {
      status = MatchMember(MemberView::Of(inner), offset + inner.offset_bytes());
      if (!status.ok()) break;
    }
    if (!member.name.empty()) enclosing_.pop_back();
    return status;
  }

  absl::Status MatchNumber(const MemberView& member, const ScalarType& type, uint64_t offset) {
    const auto [field, begin] = FieldsAt(offset).back();
    const std::optional<PlainDtype> data = PlainDtype::Parse(field->type.dtype);
    const uint64_t within = offset - begin;
    // Narrow floats may be taken byte by byte, but no number may begin inside another.
    const bool fits = data && data->Fits(type) && (field == &data_ || !IsPadding(*field)) &&
                      within % std::min(data->unit_bytes(), type.bytes()) == 0 &&
                      type.bytes() <= field->bytes - within;
    const std::string key = fits && data->kind == 'c' ? NameKey(member.name) : "";
    const bool reversed = (key == "im" || key == "imag") && within % data->bytes == 0;
    if (fits && !reversed) return absl::OkStatus();
    const std::string how = HowToGive(type);
    return Mismatch(member, offset, how.empty() ? "" : absl::StrCat(" (for that, ", how, ")"));
  }

  // Matches members that have no NumPy type, such as pointers and bit-fields.
  absl::Status MatchBytes(const MemberView& member, uint64_t offset) {
    const bool bits = member.scalar == kBitField;
    for (uint64_t at = offset; at < offset + member.stride;) {
      ENCKE_TRY(Step());
      const auto [field, begin] = FieldsAt(at).back();
      const char kind = field->type.dtype[1];
      const bool fits = bits ? kind == 'u' || (kind == 'V' && !IsPadding(*field))
                             : kind == 'V' || field->type.dtype == "|u1";
      if (!fits) {
        return Mismatch(member, offset,
                        bits ? " (pack bit-fields into an unsigned integer)"
                        : member.scalar == kPointer
                            ? " (no address from the host is valid on a device, so leave V8 there)"
                            : " (only raw bytes fit that)");
      }
      at = begin + field->bytes;
    }
    return absl::OkStatus();
  }

  absl::Status MatchUnion(const MemberView& whole, uint64_t offset) {
    // Unstructured data fills the whole union, so a smaller member would lose some of it.
    uint64_t least_bytes = 0;
    for (const v1::Member& member : *whole.members) {
      if (!data_.type.fields.empty()) break;
      least_bytes = std::max(least_bytes, MemberView::Of(member).bytes());
    }
    for (const v1::Member& declared : *whole.members) {
      ENCKE_TRY(Step());
      const MemberView member = MemberView::Of(declared);
      if (member.bytes() >= least_bytes && MatchMember(member, offset).ok()) {
        return absl::OkStatus();
      }
    }
    return Mismatch(whole, offset, ", and none of the union's members is filled by that");
  }

  static std::string Describe(const MemberView& member) {
    absl::string_view type = member.scalar;
    if (type.empty()) type = member.is_union ? "union" : member.type_name;
    if (type.empty()) type = "member";
    if (member.name.empty()) return absl::StrCat("a ", type);
    return absl::StrCat("the ", type, " `", member.name, "`");
  }

  std::string Describe(const DataField& field) const {
    if (&field == &data_) return field.type.dtype;
    if (IsPadding(field)) return "padding";
    return absl::StrCat(field.type.fields.empty() ? field.type.dtype + " " : "",
                        Quoted(field.name));
  }

  absl::Status Mismatch(const MemberView& member, uint64_t offset, absl::string_view note) const {
    const std::string inside =
        enclosing_.empty() ? "" : absl::StrCat(", in `", absl::StrJoin(enclosing_, "."), "`");
    return Invalid("it has ", Describe(member), " at byte ", offset, inside,
                   ", where the data has ", Describe(*FieldsAt(offset).back().field), note);
  }

  // The members that a field's name could mean, with offsets from the start of `scope`.
  std::vector<LocatedMember> MembersNamed(const MemberView& scope, const std::string& name) {
    const auto [entry, fresh] = indexes_.try_emplace(scope.members);
    if (fresh) IndexMembers({scope}, "", entry->second);
    const auto found = entry->second.find(NameKey(name));
    if (found == entry->second.end()) return {};
    std::vector<LocatedMember> places = found->second;
    steps_left_ -= std::ssize(places);
    const auto prefer = [&](const auto& better) {
      if (std::ranges::any_of(places, better)) std::erase_if(places, std::not_fn(better));
    };
    prefer([&](const LocatedMember& place) { return place.member.name == name; });
    prefer([](const LocatedMember& place) { return place.direct; });
    return places;
  }

  // Returns the member that has the field's name, or `scope` if there is none.
  absl::StatusOr<LocatedMember> MatchName(const DataField& field, uint64_t offset,
                                          const LocatedMember& scope) {
    const std::vector<LocatedMember> places = MembersNamed(scope.member, field.name);
    if (places.empty()) return scope;
    const auto place = std::ranges::find(places, offset - scope.offset, &LocatedMember::offset);
    if (place == places.end()) {
      return Invalid("it has `", places[0].member.name, "` at byte ",
                     scope.offset + places[0].offset, ", but the data has ", Describe(field),
                     " at byte ", offset);
    }
    const MemberView& member = place->member;
    if (member.scalar == kBitField) {
      return Invalid("`", member.name, "` is a bit-field, which no field of NumPy's can be (pack ",
                     "bit-fields into an unsigned integer of another name)");
    }
    const std::vector<uint64_t> shape = FieldShape(member);
    if (shape.size() > 1 && shape.size() == field.shape.size() && shape != field.shape) {
      return Invalid("`", member.name, "` has the shape (", absl::StrJoin(shape, ","),
                     "), but the data's has (", absl::StrJoin(field.shape, ","), ")");
    }
    // The name tells which of a union's members is meant.
    if (place->in_union) ENCKE_TRY(MatchMember(member, offset));
    return LocatedMember{member, offset};
  }

  absl::Status MatchNames(const numpy::ElementType& record, uint64_t offset,
                          const LocatedMember& scope) {
    for (const DataField& field : record.fields) {
      ENCKE_TRY(Step());
      if (field.bytes == 0) continue;
      const uint64_t first = offset + field.offset;
      ENCKE_ASSIGN(const LocatedMember named, MatchName(field, first, scope));
      if (field.type.fields.empty()) continue;
      const uint64_t item_bytes = field.type.bytes;
      for (uint64_t at = first; at < first + field.bytes; at += item_bytes) {
        const bool own = at == named.offset && named.member.stride == item_bytes;
        const LocatedMember inner = own ? named : Innermost(scope, at, item_bytes);
        ENCKE_TRY(MatchNames(field.type, at, inner));
        // The other elements of an array of such structs would give the same result.
        if (at == first && inner.member.stride == item_bytes &&
            inner.member.bytes() == field.bytes) {
          break;
        }
      }
    }
    return absl::OkStatus();
  }

  const DataField data_;
  int64_t steps_left_ = kMaxMatchSteps;
  // The names of the structs around the member that is being matched.
  std::vector<absl::string_view> enclosing_;
  absl::flat_hash_map<const Members*, NameIndex> indexes_;
};

}  // namespace

absl::Status MatchRecords(const MemberView& wanted, numpy::ElementType type) {
  return RecordMatcher(std::move(type)).Match(wanted);
}

}  // namespace encke::kernels
