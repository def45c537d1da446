#include "format/profile_tables.h"

#include <algorithm>
#include <cstring>

namespace circleopt {

Bytes encode_source_table(const std::vector<std::string>& names) {
  std::string table;
  const auto put = [&](size_t value) {
    const auto word = static_cast<uint32_t>(value);
    table.append(reinterpret_cast<const char*>(&word), sizeof word);
  };
  put(names.size());
  for (size_t id = 0; id < names.size(); ++id) {
    const std::string_view name = names[id].c_str();  // readers stop at the first NUL
    put(id);
    put(name.size() + 1);
    table.append(name).push_back('\0');
  }
  return Bytes::copy(table);
}

Bytes encode_op_table(const Graph& graph) {
  std::vector<uint32_t> words = {0};
  uint32_t index = 0;
  for (const Op* op = graph.first(); op; op = op->next(), ++index) {
    if (op->origins.empty()) continue;
    ++words[0];
    words.insert(words.end(), {index, static_cast<uint32_t>(op->origins.size())});
    words.insert(words.end(), op->origins.begin(), op->origins.end());
  }
  return words[0] ? Bytes::adopt(std::move(words)) : Bytes();
}

std::vector<std::vector<uint32_t>> decode_op_table(const Bytes& table, size_t op_count) {
  size_t position = 0;
  const auto take = [&] {
    uint32_t word;
    check(table.size() - position >= sizeof word, "it is cut short");
    std::memcpy(&word, table.data() + position, sizeof word);
    position += sizeof word;
    return word;
  };
  std::vector<std::vector<uint32_t>> origins(op_count);
  for (uint32_t entries = take(); entries > 0; --entries) {
    const uint32_t index = take();
    check(index < op_count && origins[index].empty(), "it lists operator ", index, " twice, or there is no such one");
    for (uint32_t count = take(); count > 0; --count) origins[index].push_back(take());
    std::sort(origins[index].begin(), origins[index].end());
  }
  return origins;
}

}  // namespace circleopt
