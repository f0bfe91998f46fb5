#ifndef BINFLEET_SERVER_STORAGE_SQLITE_VFS_H_
#define BINFLEET_SERVER_STORAGE_SQLITE_VFS_H_

#include <sqlite3.h>

#include <string>

#include "absl/status/status.h"
#include "server/storage/directory.h"

namespace binfleet {

// Has SQLite keep its files in a Directory. SQLite would read a flipped byte as data, so each page
// of the database gets a checksum, in bytes that the database must have reserved at its end.
// It serves one connection.
class SqliteVfs {
 public:
  static constexpr int kPageBytes = 4096;
  static constexpr int kChecksumBytes = 8;

  explicit SqliteVfs(Directory& directory);
  SqliteVfs(const SqliteVfs&) = delete;
  SqliteVfs& operator=(const SqliteVfs&) = delete;
  ~SqliteVfs();

  const char* name() const { return name_.c_str(); }

  // What lies behind SQLite's latest I/O error, once.
  absl::Status TakeError();

 private:
  struct Handle;

  static SqliteVfs& Of(sqlite3_vfs* vfs) { return *static_cast<SqliteVfs*>(vfs->pAppData); }
  absl::Status Open(const std::string& name, int flags, Handle& handle);
  int CodeFor(const absl::Status& status);

  Directory& directory_;
  const std::string name_;
  sqlite3_vfs vfs_;
  absl::Status error_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_SQLITE_VFS_H_
