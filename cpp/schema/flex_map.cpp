#include "schema/flex_map.h"

#include <flatbuffers/flexbuffers.h>

namespace circleopt {
namespace {

template <class Vector>
std::optional<FlexValue> integers_of(const Vector& vector) {
  std::vector<int64_t> values;
  for (size_t i = 0; i < vector.size(); ++i) {
    if (!vector[i].IsIntOrUint()) return std::nullopt;
    values.push_back(vector[i].AsInt64());
  }
  return values;
}

std::optional<FlexValue> value_of(const flexbuffers::Reference& item) {
  if (item.IsBool()) return item.AsBool();
  if (item.IsIntOrUint()) return item.AsInt64();
  if (item.IsFloat()) return item.AsFloat();
  if (item.IsString()) return item.AsString().str();
  if (item.IsUntypedVector()) return integers_of(item.AsVector());
  if (item.IsTypedVector()) return integers_of(item.AsTypedVector());
  if (item.IsFixedTypedVector()) return integers_of(item.AsFixedTypedVector());
  return std::nullopt;
}

}  // namespace

std::optional<FlexMap> FlexMap::decode(const Bytes& bytes) {
  if (bytes.size() < 3 || bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return std::nullopt;
  // The copy is aligned, and ends in a NUL because the verifier does not check that keys do.
  std::vector<uint8_t> copy(bytes.data(), bytes.data() + bytes.size());
  copy.push_back(0);
  std::vector<uint8_t> visited;
  if (!flexbuffers::VerifyBuffer(copy.data(), bytes.size(), &visited)) return std::nullopt;
  const flexbuffers::Reference root = flexbuffers::GetRoot(copy.data(), bytes.size());
  if (!root.IsMap()) return std::nullopt;
  const flexbuffers::Map map = root.AsMap();
  if (map.Keys().size() != map.size()) return std::nullopt;
  FlexMap out;
  for (size_t i = 0; i < map.size(); ++i)
    if (auto value = value_of(map.Values()[i])) out.entries.emplace_back(map.Keys()[i].AsKey(), std::move(*value));
  return out;
}

Bytes FlexMap::encode() const {
  flexbuffers::Builder builder;
  const size_t start = builder.StartMap();
  for (const auto& [key, value] : entries) {
    builder.Key(key);
    if (const auto* flag = std::get_if<bool>(&value)) builder.Bool(*flag);
    if (const auto* number = std::get_if<int64_t>(&value)) builder.Int(*number);
    if (const auto* real = std::get_if<float>(&value)) builder.Float(*real);
    if (const auto* word = std::get_if<std::string>(&value)) builder.String(*word);
    if (const auto* numbers = std::get_if<std::vector<int64_t>>(&value)) {
      const size_t first = builder.StartVector();
      for (int64_t number : *numbers) builder.Int(number);
      builder.EndVector(first, /*typed=*/true, /*fixed=*/false);
    }
  }
  builder.EndMap(start);
  builder.Finish();
  return Bytes::adopt(builder.GetBuffer());
}

const FlexValue* FlexMap::find(std::string_view key) const {
  for (const auto& entry : entries)
    if (entry.first == key) return &entry.second;
  return nullptr;
}

int64_t FlexMap::integer(std::string_view key, int64_t fallback) const {
  if (const auto* flag = std::get_if<bool>(find(key))) return *flag;
  const auto* number = std::get_if<int64_t>(find(key));
  return number ? *number : fallback;
}

std::string FlexMap::string(std::string_view key) const {
  const auto* word = std::get_if<std::string>(find(key));
  return word ? *word : "";
}

std::vector<int64_t> FlexMap::integers(std::string_view key) const {
  const auto* numbers = std::get_if<std::vector<int64_t>>(find(key));
  return numbers ? *numbers : std::vector<int64_t>{};
}

}  // namespace circleopt
