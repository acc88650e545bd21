#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <random>
#include <utility>

#include "base/fail.h"
#include "base/text_files.h"

namespace eaves {
namespace {

namespace fs = std::filesystem;
using Pieces = std::span<const std::span<const std::byte>>;

/// Turns the failure of a system call into an exception.
template <class Result>
Result checked(Result result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

[[noreturn]] void refuse(std::string_view action, const std::string& path, const std::error_code& cause) {
  const int code = cause.value();
  const bool is_full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  const bool is_shortage = is_full || code == ENOMEM || code == EMFILE;
  const bool lacks_folder = code == ENOENT && action == "write";
  fail(is_shortage ? ErrorKind::Resource : ErrorKind::BadInput, "cannot {} '{}': {}", action, path,
       lacks_folder     ? "its folder does not exist; create it first"
       : code == ENOENT ? "no such file; check the path"
       : code == EISDIR ? "it is a folder; name a file"
       : is_full        ? cause.message() + "; make room, or name another place"
                        : cause.message());
}

struct Unmap {
  size_t size;

  void operator()(void* mapping) const { munmap(mapping, size); }
};

class OpenFile {
 public:
  OpenFile(const fs::path& path, int flags) : descriptor_(checked(open(path.c_str(), flags | O_CLOEXEC, 0666))) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  SharedBytes contents() const {
    struct stat status{};
    checked(fstat(descriptor_, &status));
    const auto size = static_cast<size_t>(status.st_size);
    void* const start =
        S_ISREG(status.st_mode) ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0) : MAP_FAILED;
    if (start == MAP_FAILED) return share(read_to_end());  // Pipes and empty files cannot be mapped.
    return {{static_cast<const std::byte*>(start), size}, {start, Unmap{size}}};
  }

  /// Where the file system has permissions.
  void take_permissions_of(const fs::file_status& other) const {
    if (fs::exists(other)) fchmod(descriptor_, static_cast<mode_t>(other.permissions()));
  }

  void append(Pieces pieces) const {
    for (std::span<const std::byte> piece : pieces)
      while (!piece.empty())
        piece = piece.subspan(checked(TEMP_FAILURE_RETRY(write(descriptor_, piece.data(), piece.size()))));
  }

  /// For a file that was opened without a name. It takes /proc, which a container may lack.
  bool take_name(const fs::path& path) const {
    const std::string self = text("/proc/self/fd/{}", descriptor_);
    return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

  void write_and_close(Pieces pieces) {
    append(pieces);
    checked(close(std::exchange(descriptor_, -1)));  // A network file system reports a full disk only now.
  }

 private:
  std::vector<std::byte> read_to_end() const {
    constexpr size_t kChunk = 1 << 16;
    std::vector<std::byte> bytes;
    while (true) {
      const size_t size = bytes.size();
      bytes.resize(size + kChunk);
      bytes.resize(size + checked(TEMP_FAILURE_RETRY(read(descriptor_, bytes.data() + size, kChunk))));
      if (bytes.size() == size) return bytes;
    }
  }

  int descriptor_;
};

/// The last link may dangle. The caller has ruled out a cycle.
fs::path follow_links(fs::path path) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

/// The file gets its name only when it is whole, so a process that is killed meanwhile leaves nothing behind. False if
/// the system cannot do that.
bool write_then_name(const fs::path& path, const fs::file_status& old, Pieces pieces) {
  std::optional<OpenFile> file;
  try {
    file.emplace(path.parent_path() / ".", O_WRONLY | O_TMPFILE);
  } catch (const std::system_error&) {
    return false;
  }
  file->take_permissions_of(old);
  file->append(pieces);
  return file->take_name(path);
}

// There is no fsync, which would take longer than a cached build: only a power cut could tell the difference, and
// journalling file systems write a file's data before a rename that replaces another.
void replace(const fs::path& path, const fs::file_status& old, Pieces pieces) {
  std::random_device random;
  const fs::path temporary = path.parent_path() / text(".eaves-{:08x}{:08x}.tmp", random(), random());
  try {
    if (!write_then_name(temporary, old, pieces)) {
      OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL);
      file.take_permissions_of(old);
      file.write_and_close(pieces);
    }
    fs::rename(temporary, path);
  } catch (...) {
    std::error_code ignored;
    fs::remove(temporary, ignored);
    throw;
  }
}

}  // namespace

SharedBytes share(std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return {*owner, owner};
}

SharedBytes map_file(const std::string& path) {
  try {
    SharedBytes file = OpenFile(path, O_RDONLY).contents();
    const std::string_view content(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
    require(!content.starts_with(kLfsPointer), "cannot read '{}': the file is {}", path, kLfsVerdict);
    return file;
  } catch (const std::system_error& error) {
    refuse("read", path, error.code());
  }
}

void release_pages(const SharedBytes& part) {
  static const auto kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::get_deleter<Unmap>(part.owner) == nullptr || part.bytes.size() < kPage) return;
  const size_t before = reinterpret_cast<uintptr_t>(part.bytes.data()) % kPage;
  madvise(const_cast<std::byte*>(part.bytes.data()) - before, before + part.bytes.size(), MADV_DONTNEED);
}

void write_file_atomically(const std::string& path, Pieces pieces) {
  try {
    const fs::file_status old = fs::status(path);
    if (fs::exists(old) && !fs::is_regular_file(old)) {
      OpenFile(path, O_WRONLY).write_and_close(pieces);
    } else {
      replace(follow_links(path), old, pieces);
    }
  } catch (const std::system_error& error) {
    refuse("write", path, error.code());
  }
}

}  // namespace eaves
