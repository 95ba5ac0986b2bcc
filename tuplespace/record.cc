#include "tuplespace/record.h"

namespace encke::tuplespace {

absl::string_view Record::key() const {
  const auto* packed = std::get_if<Packed>(&form_);
  if (packed == nullptr) return std::get<TuplePtr>(form_)->key();
  return {&packed->encoding[packed->key_offset], packed->key_size};
}

TuplePtr Record::tuple() const {
  const auto* packed = std::get_if<Packed>(&form_);
  if (packed == nullptr) return std::get<TuplePtr>(form_);
  auto tuple = std::make_shared<v1::Tuple>();
  tuple->ParseFromArray(packed->encoding.get(), packed->size);
  return tuple;
}

std::string Record::Encode() const {
  const auto* packed = std::get_if<Packed>(&form_);
  if (packed == nullptr) return std::get<TuplePtr>(form_)->SerializeAsString();
  return {packed->encoding.get(), packed->size};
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
