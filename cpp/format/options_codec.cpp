#include <bit>

#include "format/wire.h"

namespace circleopt {
namespace {

using flatbuffers::FieldIndexToOffset;
using flatbuffers::ReadScalar;
using Kind = FieldDef::Kind;

int64_t read_integer(const FieldDef& field, const uint8_t* at) {
  if (field.kind == Kind::kBool) return *at != 0;
  if (field.width == 1) return field.is_signed ? int64_t{ReadScalar<int8_t>(at)} : int64_t{*at};
  if (field.width == 4) return field.is_signed ? int64_t{ReadScalar<int32_t>(at)} : int64_t{ReadScalar<uint32_t>(at)};
  int64_t wide;  // the verifier does not check that a vector's elements are aligned
  std::memcpy(&wide, at, sizeof wide);
  return wide;
}

OptionValue read_field(const FieldDef& field, const uint8_t* at) {
  if (!at) return field.default_value;
  if (!field.is_vector && field.kind == Kind::kFloat) return ReadScalar<float>(at);
  if (!field.is_vector && field.kind != Kind::kString) return read_integer(field, at);
  const uint8_t* vector = at + ReadScalar<uint32_t>(at);
  const size_t size = ReadScalar<uint32_t>(vector);
  const uint8_t* first = vector + sizeof(uint32_t);
  if (field.kind == Kind::kString) return std::string(first, first + size);
  if (field.kind == Kind::kFloat) {
    const auto* reals = reinterpret_cast<const float*>(first);
    return std::vector<float>(reals, reals + size);
  }
  std::vector<int64_t> numbers(size);
  for (size_t i = 0; i < size; ++i) numbers[i] = read_integer(field, first + i * field.width);
  return numbers;
}

template <class Element>
OptionsOffset write_numbers(flatbuffers::FlatBufferBuilder& builder, const std::vector<int64_t>& numbers) {
  return builder.CreateVector(std::vector<Element>(numbers.begin(), numbers.end())).Union();
}

OptionsOffset write_indirect(flatbuffers::FlatBufferBuilder& builder, const FieldDef& field, const OptionValue& value) {
  if (const auto* word = std::get_if<std::string>(&value)) return builder.CreateString(*word).Union();
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) return builder.CreateVector(*reals).Union();
  const auto* numbers = std::get_if<std::vector<int64_t>>(&value);
  if (!numbers) return {};
  if (field.width == 1) return write_numbers<uint8_t>(builder, *numbers);
  return field.width == 4 ? write_numbers<uint32_t>(builder, *numbers) : write_numbers<int64_t>(builder, *numbers);
}

void write_scalar(flatbuffers::FlatBufferBuilder& builder, const FieldDef& field, const OptionValue& value) {
  const auto slot = FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field.slot));
  if (const auto* real = std::get_if<float>(&value)) {  // by its bits, so that -0 is not taken for the default
    builder.AddElement(slot, std::bit_cast<uint32_t>(*real),
                       std::bit_cast<uint32_t>(std::get<float>(field.default_value)));
  } else if (const auto* number = std::get_if<int64_t>(&value); number && value != field.default_value) {
    if (field.width == 1) builder.AddElement(slot, static_cast<uint8_t>(*number));
    if (field.width == 4) builder.AddElement(slot, static_cast<uint32_t>(*number));
    if (field.width == 8) builder.AddElement(slot, *number);
  }
}

}  // namespace

void refuse_unknown_fields(const void* table, size_t known, std::string_view table_name) {
  const uint8_t* vtable = static_cast<const flatbuffers::Table*>(table)->GetVTable();
  const size_t entries = ReadScalar<uint16_t>(vtable) / 2;
  for (size_t entry = known + 2; entry < entries; ++entry)
    check(ReadScalar<uint16_t>(vtable + 2 * entry) == 0, "table ", table_name, " has a field in slot ", entry - 2,
          ", which this release does not know and would lose");
}

Options read_options(const TableDef& def, const void* verified_table, std::vector<int64_t>& subgraphs) {
  refuse_unknown_fields(verified_table, def.fields.size(), def.name);
  const auto& table = *static_cast<const flatbuffers::Table*>(verified_table);
  Options options(&def);
  for (const FieldDef& field : def.fields) {
    const uint8_t* at = table.GetAddressOf(FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field.slot)));
    if (!at && !field.names_subgraphs) continue;
    OptionValue value = read_field(field, at);
    if (!field.names_subgraphs) {
      options.set(field, std::move(value));
    } else if (const auto* one = std::get_if<int64_t>(&value)) {
      subgraphs.push_back(*one);
    } else if (const auto* several = std::get_if<std::vector<int64_t>>(&value)) {
      subgraphs = *several;
    }
  }
  return options;
}

OptionsOffset write_options(flatbuffers::FlatBufferBuilder& builder, const Options& options,
                            const std::vector<int64_t>& subgraphs) {
  const std::vector<FieldDef>& fields = options.table()->fields;
  std::vector<OptionsOffset> indirect(fields.size());
  for (const FieldDef& field : fields)
    indirect[field.slot] = field.names_subgraphs && field.is_vector
                               ? write_indirect(builder, field, subgraphs)
                               : write_indirect(builder, field, options.values()[field.slot]);
  const flatbuffers::uoffset_t start = builder.StartTable();
  size_t next_subgraph = 0;
  for (const FieldDef& field : fields) {
    builder.AddOffset(FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field.slot)), indirect[field.slot]);
    if (field.names_subgraphs && !field.is_vector) {
      write_scalar(builder, field, subgraphs.at(next_subgraph++));
    } else {
      write_scalar(builder, field, options.values()[field.slot]);
    }
  }
  return builder.EndTable(start);
}

}  // namespace circleopt
