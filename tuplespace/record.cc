#include "tuplespace/record.h"

namespace encke::tuplespace {
namespace {

std::shared_ptr<v1::Tuple> Decode(absl::string_view encoding) {
  auto tuple = std::make_shared<v1::Tuple>();
  tuple->ParseFromArray(encoding.data(), static_cast<int>(encoding.size()));
  return tuple;
}

}  // namespace

TuplePtr SpilledTuple::Load() const {
  const std::shared_ptr<v1::Tuple> tuple = Decode(head);
  tuple->mutable_body()->set_value(body.Read());
  return tuple;
}

uint64_t TupleRef::id() const {
  const auto* tuple = std::get_if<TuplePtr>(&form_);
  return tuple != nullptr ? (*tuple)->id() : Decode(std::get<1>(form_)->head)->id();
}

TuplePtr TupleRef::Load() const {
  const auto* tuple = std::get_if<TuplePtr>(&form_);
  return tuple != nullptr ? *tuple : std::get<1>(form_)->Load();
}

std::string StoredValue::Encode() const {
  const auto* tuple = std::get_if<TupleRef>(&form_);
  return tuple != nullptr ? tuple->Load()->SerializeAsString() : std::get<std::string>(form_);
}

absl::string_view Record::key() const {
  if (const auto* parsed = std::get_if<TuplePtr>(&form_)) return (*parsed)->key();
  if (const auto* spilled = std::get_if<Spilled>(&form_)) return (*spilled)->key;
  const auto& packed = std::get<Packed>(form_);
  return {&packed.encoding[packed.key_offset], packed.key_size};
}

TuplePtr Record::tuple() const {
  if (const auto* parsed = std::get_if<TuplePtr>(&form_)) return *parsed;
  if (const auto* spilled = std::get_if<Spilled>(&form_)) return (*spilled)->Load();
  const auto& packed = std::get<Packed>(form_);
  return Decode({packed.encoding.get(), packed.size});
}

TuplePtr Record::head() const {
  const auto* spilled = std::get_if<Spilled>(&form_);
  return spilled != nullptr ? Decode((*spilled)->head) : tuple();
}

TupleRef Record::ref() const {
  const auto* spilled = std::get_if<Spilled>(&form_);
  return spilled != nullptr ? TupleRef(*spilled) : TupleRef(tuple());
}

uint64_t Record::spilled_bytes() const {
  const auto* spilled = std::get_if<Spilled>(&form_);
  return spilled != nullptr ? (*spilled)->body.size_bytes() : 0;
}

StoredValue Record::stored_value() const {
  const auto* packed = std::get_if<Packed>(&form_);
  if (packed == nullptr) return StoredValue(ref());
  return std::string(packed->encoding.get(), packed->size);
}

void Record::Spill(SpillFile& file) {
  v1::Tuple whole = *tuple();
  std::optional<SpillFile::Extent> body = file.Write(whole.body().value());
  if (!body) return;
  whole.mutable_body()->clear_value();
  form_ = std::make_shared<const SpilledTuple>(
      SpilledTuple{whole.SerializeAsString(), whole.key(), *std::move(body)});
}

void Record::Pack() {
  const auto* parsed = std::get_if<TuplePtr>(&form_);
  if (parsed == nullptr) return;
  const v1::Tuple& tuple = **parsed;
  const size_t size = tuple.ByteSizeLong();
  if (size > UINT16_MAX) return;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): as in Packed.
  auto encoding = std::make_unique_for_overwrite<char[]>(size);
  tuple.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(encoding.get()));
  const size_t key_offset = absl::string_view(encoding.get(), size).find(tuple.key());
  form_ = Packed{std::move(encoding), static_cast<uint16_t>(size),
                 static_cast<uint16_t>(key_offset), static_cast<uint16_t>(tuple.key().size())};
}

}  // namespace encke::tuplespace
