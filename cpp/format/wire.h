// What the reader and the writer share. Nothing outside this folder includes it.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include "ir/op.h"

namespace circleopt {

using OptionsOffset = flatbuffers::Offset<void>;

// A table that has a field past its first `known` ones was written with a newer schema, and is an Error.
void refuse_unknown_fields(const void* table, size_t known, std::string_view table_name);

// One codec serves every option table, through its descriptor. Subgraphs are numbers here: those of Op::callees.
Options read_options(const TableDef& def, const void* verified_table, std::vector<int64_t>& subgraphs);
OptionsOffset write_options(flatbuffers::FlatBufferBuilder& builder, const Options& options,
                            const std::vector<int64_t>& subgraphs);

// The ZIP archive at the end of a file, with its offsets counted from its own start; empty if there is none.
Bytes find_archive(const Bytes& file);
// The same archive, with its offsets counted from the start of a file in which it lies at `position`.
Bytes place_archive(const Bytes& archive, uint64_t position);

}  // namespace circleopt
