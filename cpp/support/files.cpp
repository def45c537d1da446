#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "support/error.h"
#include "support/limits.h"
#include "support/names.h"

namespace circleopt {
namespace {

constexpr size_t kMapAbove = size_t{64} << 20;
constexpr size_t kChunk = size_t{1} << 20;

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

void check_call(bool worked, const char* action, const std::string& path) {
  if (!worked) fail("cannot ", action, " ", quote_in_full(path), ": ", std::strerror(errno));
}

void write_all(int file, std::string_view data, const std::string& path) {
  while (!data.empty()) {
    poll_interrupt();
    const ssize_t written = write(file, data.data(), std::min(data.size(), 16 * kChunk));
    check_call(written >= 0 || errno == EINTR, "write", path);
    if (written > 0) data.remove_prefix(written);
  }
}

void write_pieces(int file, const std::vector<Bytes>& pieces, const std::string& path) {
  std::string pending;  // small pieces are gathered, to save system calls
  for (const Bytes& piece : pieces) {
    if (pending.size() + piece.size() > kChunk) {
      write_all(file, pending, path);
      pending.clear();
    }
    if (piece.size() > kChunk) {
      write_all(file, piece.view(), path);
    } else {
      pending += piece.view();
    }
  }
  write_all(file, pending, path);
}

}  // namespace

Bytes read_file(const std::string& path) {
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status;
  check_call(file.number >= 0 && fstat(file.number, &status) == 0, "read", path);
  if (S_ISCHR(status.st_mode)) fail("cannot read ", quote_in_full(path), ": it is a device, not a file");
  const size_t size = status.st_size;
  if (size > kMapAbove) {
    void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
    check_call(mapped != MAP_FAILED, "map", path);
    return {std::shared_ptr<void>(mapped, [size](void* start) { munmap(start, size); }), mapped, size};
  }
  std::vector<uint8_t> data(size + 1);  // a pipe has no size, so read to the end
  size_t filled = 0;
  for (ssize_t got = 1; got != 0;) {
    poll_interrupt();
    if (filled == data.size()) data.resize(2 * filled + 4096);
    got = read(file.number, data.data() + filled, data.size() - filled);
    check_call(got >= 0 || errno == EINTR, "read", path);
    if (got > 0) filled += got;
  }
  data.resize(filled);
  return Bytes::adopt(std::move(data));
}

void write_file(const std::string& path, const std::vector<Bytes>& pieces) {
  struct stat old;
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // a device or a pipe must not be replaced
    const Descriptor file{open(path.c_str(), O_WRONLY | O_CLOEXEC)};
    check_call(file.number >= 0, "write", path);
    return write_pieces(file.number, pieces, path);
  }
  char resolved[PATH_MAX];
  const std::string target = exists && realpath(path.c_str(), resolved) ? resolved : path;  // links stay links
  const std::string folder = target.substr(0, target.rfind('/') + 1);

  static std::atomic<unsigned> serial;
  std::string draft;
  Descriptor file{-1};
  do {
    draft = text(folder, ".circleopt-", getpid(), "-", serial++, ".tmp");
    file.number = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (file.number < 0 && errno == EEXIST);
  check_call(file.number >= 0, "write", path);
  try {
    if (exists) fchmod(file.number, old.st_mode & 0777);
    write_pieces(file.number, pieces, path);
    const int number = file.number;
    file.number = -1;
    check_call(close(number) == 0 && rename(draft.c_str(), target.c_str()) == 0, "write", path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace circleopt
