// A ZIP archive appended to a model. Its directory holds offsets, which move when the model before it changes size.
#include <algorithm>

#include "format/wire.h"

namespace circleopt {
namespace {

constexpr size_t kEndSize = 22, kEntrySize = 46, kLongestComment = 0xffff;
constexpr size_t kEndDirectorySize = 12, kEndDirectoryOffset = 16, kEndCommentSize = 20, kEntryOffset = 42;

template <class T>
size_t number_at(std::string_view data, size_t at) {
  T value;
  std::memcpy(&value, data.data() + at, sizeof value);
  return value;
}

struct Directory {
  size_t start;                 // of the archive in the data
  int64_t origin;               // where in the data its offsets count from
  std::vector<size_t> offsets;  // where in the data they stand
};

std::optional<Directory> read_directory(std::string_view data, size_t end) {
  if (end + kEndSize + number_at<uint16_t>(data, end + kEndCommentSize) != data.size()) return std::nullopt;
  check(end < 20 || data.substr(end - 20, 4) != "PK\6\7", "the appended archive is ZIP64, which cannot be kept");
  const size_t size = number_at<uint32_t>(data, end + kEndDirectorySize);
  if (size > end) return std::nullopt;
  size_t at = end - size;
  Directory directory{
      at, static_cast<int64_t>(at - number_at<uint32_t>(data, end + kEndDirectoryOffset)), {end + kEndDirectoryOffset}};
  while (at < end) {
    if (at + kEntrySize > end || data.substr(at, 4) != "PK\1\2") return std::nullopt;
    const size_t member = directory.origin + number_at<uint32_t>(data, at + kEntryOffset);
    if (member >= end || data.substr(member, 4) != "PK\3\4") return std::nullopt;
    directory.start = std::min(directory.start, member);
    directory.offsets.push_back(at + kEntryOffset);
    at += kEntrySize + number_at<uint16_t>(data, at + 28) + number_at<uint16_t>(data, at + 30) +
          number_at<uint16_t>(data, at + 32);
  }
  return directory;
}

// A copy of the archive in `file`, whose offsets say that it starts at `position`.
Bytes moved(const Bytes& file, uint64_t position) {
  const std::string_view data = file.view();
  for (size_t comment = 0; comment <= kLongestComment && comment + kEndSize <= data.size(); ++comment) {
    const size_t end = data.size() - kEndSize - comment;
    if (data[end] != 'P' || data.substr(end, 4) != "PK\5\6") continue;
    const std::optional<Directory> directory = read_directory(data, end);
    if (!directory) continue;
    std::vector<uint8_t> copy(data.begin() + directory->start, data.end());
    for (size_t at : directory->offsets) {
      const auto offset =
          static_cast<uint32_t>(number_at<uint32_t>(data, at) + directory->origin - directory->start + position);
      std::memcpy(&copy[at - directory->start], &offset, sizeof offset);
    }
    return Bytes::adopt(std::move(copy));
  }
  return {};
}

}  // namespace

Bytes find_archive(const Bytes& file) { return moved(file, 0); }

Bytes place_archive(const Bytes& archive, uint64_t position) {
  // Past 4 GB the offsets stay relative, which readers take for an archive with a prefix.
  const Bytes placed = position + archive.size() < UINT32_MAX ? moved(archive, position) : Bytes();
  return placed.size() == archive.size() ? placed : archive;
}

}  // namespace circleopt
