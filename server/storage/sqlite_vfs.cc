#include "server/storage/sqlite_vfs.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr int kCoveredBytes = SqliteVfs::kPageBytes - SqliteVfs::kChecksumBytes;
constexpr int kFileHeaderBytes = 100;  // SQLite peeks at these, and then reads their page whole.
constexpr int kPageNumberBytes = 4;    // Before each page in its journal, and as many after.

uint64_t Checksum(const char* page, uint64_t offset) {
  return XXH3_64bits_withSeed(page, kCoveredBytes, offset);
}

}  // namespace

struct SqliteVfs::Handle : sqlite3_file {
  static Handle& Of(sqlite3_file* file) { return *static_cast<Handle*>(file); }

  // The journal's pages are covered too, since a rollback copies them into the database.
  bool IsPage(size_t size, uint64_t offset) const {
    if (is_database) return size > kFileHeaderBytes;
    return size == kPageBytes && offset / kPageNumberBytes % 2 == 1;
  }

  int Read(std::span<char> out, uint64_t offset) const {
    const absl::StatusOr<size_t> count = file->Read(offset, out);
    if (!count.ok()) return vfs->CodeFor(count.status());
    std::ranges::fill(out.subspan(*count), 0);
    if (IsPage(out.size(), offset) && *count > 0) {
      const uint64_t sum = *count == kPageBytes ? Checksum(out.data(), offset) : 0;
      if (*count != kPageBytes || std::memcmp(&out[kCoveredBytes], &sum, sizeof(sum)) != 0) {
        return vfs->CodeFor(
            absl::DataLossError(absl::StrCat(file->path(), " is damaged at byte ", offset)));
      }
    }
    return *count < out.size() ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
  }

  int Write(std::string_view bytes, uint64_t offset) {
    synced = false;
    if (bytes.size() != kPageBytes || !IsPage(bytes.size(), offset)) {
      return vfs->CodeFor(file->Write(offset, bytes));
    }
    std::array<char, kPageBytes> page{};
    const uint64_t sum = Checksum(bytes.data(), offset);
    std::memcpy(page.data(), bytes.data(), kCoveredBytes);
    std::memcpy(&page[kCoveredBytes], &sum, sizeof(sum));
    return vfs->CodeFor(file->Write(offset, {page.data(), page.size()}));
  }

  int Truncate(uint64_t size) {
    synced = false;
    return vfs->CodeFor(file->Truncate(size));
  }

  int Sync() {
    if (synced) return SQLITE_OK;
    absl::Status status = lasting_error.ok() ? file->Sync() : lasting_error;
    // Linux drops what it could not write, and later commits would lie behind that hole. So this is
    // never a full disk, after which a caller would try again.
    if (is_write_ahead_log && !status.ok()) {
      status = lasting_error = absl::UnavailableError(status.message());
    }
    synced = status.ok();
    return vfs->CodeFor(status);
  }

  int Size(sqlite3_int64& out) const {
    const absl::StatusOr<uint64_t> size = file->Size();
    out = static_cast<sqlite3_int64>(size.value_or(0));
    return vfs->CodeFor(size.status());
  }

  static const sqlite3_io_methods kMethods;

  SqliteVfs* vfs = nullptr;
  std::unique_ptr<File> file;
  bool is_database = false;
  bool is_write_ahead_log = false;
  bool synced = true;
  absl::Status lasting_error;
};

// The directory's lock stands in for SQLite's.
const sqlite3_io_methods SqliteVfs::Handle::kMethods = {
    .iVersion = 1,
    .xClose =
        [](sqlite3_file* file) {
          Of(file).file.reset();
          Of(file).lasting_error = absl::OkStatus();
          return SQLITE_OK;
        },
    .xRead =
        [](sqlite3_file* file, void* out, int count, sqlite3_int64 offset) {
          return Of(file).Read(std::span(static_cast<char*>(out), count), offset);
        },
    .xWrite =
        [](sqlite3_file* file, const void* bytes, int count, sqlite3_int64 offset) {
          return Of(file).Write(std::string_view(static_cast<const char*>(bytes), count), offset);
        },
    .xTruncate = [](sqlite3_file* file, sqlite3_int64 size) { return Of(file).Truncate(size); },
    .xSync = [](sqlite3_file* file, int) { return Of(file).Sync(); },
    .xFileSize = [](sqlite3_file* file, sqlite3_int64* size) { return Of(file).Size(*size); },
    .xLock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xCheckReservedLock =
        [](sqlite3_file*, int* locked) {
          *locked = 0;
          return SQLITE_OK;
        },
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return kPageBytes; },
    .xDeviceCharacteristics = [](sqlite3_file*) { return 0; },
};

// It keeps the default's clock and randomness.
SqliteVfs::SqliteVfs(Directory& directory)
    : directory_(directory),
      name_(absl::StrFormat("binfleet-%p", this)),
      vfs_(*sqlite3_vfs_find(nullptr)) {
  vfs_.zName = name_.c_str();
  vfs_.pAppData = this;
  vfs_.szOsFile = sizeof(Handle);
  vfs_.xOpen = [](sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* granted) {
    Handle& handle = *new (file) Handle();
    if (granted != nullptr) *granted = flags;
    return name == nullptr ? SQLITE_CANTOPEN : Of(vfs).CodeFor(Of(vfs).Open(name, flags, handle));
  };
  vfs_.xDelete = [](sqlite3_vfs* vfs, const char* name, int) {
    const absl::Status removed = Of(vfs).directory_.Remove(name);
    return Of(vfs).CodeFor(removed.ok() ? Of(vfs).directory_.Sync() : removed);
  };
  vfs_.xAccess = [](sqlite3_vfs* vfs, const char* name, int, int* exists) {
    const absl::Status status = Of(vfs).directory_.Open(name, Directory::Mode::kExisting).status();
    *exists = status.ok() ? 1 : 0;
    return absl::IsNotFound(status) ? SQLITE_OK : Of(vfs).CodeFor(status);
  };
  vfs_.xFullPathname = [](sqlite3_vfs*, const char* name, int size, char* out) {
    sqlite3_snprintf(size, out, "%s", name);
    return SQLITE_OK;
  };
  sqlite3_vfs_register(&vfs_, /*makeDflt=*/0);
}

SqliteVfs::~SqliteVfs() { sqlite3_vfs_unregister(&vfs_); }

absl::Status SqliteVfs::TakeError() { return std::exchange(error_, absl::OkStatus()); }

absl::Status SqliteVfs::Open(const std::string& name, int flags, Handle& handle) {
  const bool create = (flags & SQLITE_OPEN_CREATE) != 0;
  BF_ASSIGN_OR_RETURN(auto file, directory_.Open(name, create ? Directory::Mode::kCreate
                                                              : Directory::Mode::kExisting));
  // A process that was killed may have emptied the journal only in the kernel. A power cut would
  // then undo its last transaction, or mix that journal with the next.
  BF_RETURN_IF_ERROR(file->Sync());
  if (create) BF_RETURN_IF_ERROR(directory_.Sync());
  handle.pMethods = &Handle::kMethods;
  handle.vfs = this;
  handle.file = std::move(file);
  handle.is_database = (flags & SQLITE_OPEN_MAIN_DB) != 0;
  handle.is_write_ahead_log = (flags & SQLITE_OPEN_WAL) != 0;
  return absl::OkStatus();
}

int SqliteVfs::CodeFor(const absl::Status& status) {
  error_.Update(status);
  return status.ok() ? SQLITE_OK : SQLITE_IOERR;
}

}  // namespace binfleet
