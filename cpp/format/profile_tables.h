// The metadata with which ONE's profilers trace the operators of subgraph 0 back to those of the first model.
#pragma once

#include "ir/model.h"

namespace circleopt {

constexpr std::string_view kSourceTable = "ONE_source_table", kOpTable = "ONE_op_table";

Bytes encode_source_table(const std::vector<std::string>& names);  // their ids count from 0

// From OpInfo::origins, and empty if no operator has any.
Bytes encode_op_table(const Graph& graph);

// The origins of each of `op_count` operators. A malformed table is an Error.
std::vector<std::vector<uint32_t>> decode_op_table(const Bytes& table, size_t op_count);

}  // namespace circleopt
