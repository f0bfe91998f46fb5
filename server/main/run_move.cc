#include "server/main/run_move.h"

#include <filesystem>
#include <iostream>

#include "core/bytes.h"
#include "core/status.h"
#include "rpc/data_dir.h"
#include "server/coordinator/log/move.h"
#include "server/storage/postgres_database.h"
#include "server/store/open_store.h"

namespace binfleet {

absl::Status RunMove(const MoveOptions& options) {
  BF_ASSIGN_OR_RETURN(const PostgresUrl url, PostgresUrl::Parse(options.database));
  std::error_code error;
  // `binfleet up` keeps the coordinator's directory within its own.
  std::string path = absl::StrCat(options.data_dir, "/", kCoordinatorFolder);
  if (!std::filesystem::is_directory(path, error)) path = options.data_dir;
  if (!std::filesystem::is_directory(path, error)) {
    return absl::NotFoundError(
        absl::StrCat("there is no folder ", path, "; name it with --data-dir"));
  }
  BF_ASSIGN_OR_RETURN(const auto directory, OpenDirectory(path));
  BF_ASSIGN_OR_RETURN(
      const auto from,
      OpenStore(options.from_store.empty() ? directory->PathOf(kStoreFolder) : options.from_store));
  BF_ASSIGN_OR_RETURN(const auto to, OpenStore(options.store));
  BF_ASSIGN_OR_RETURN(const auto database, ConnectToPostgres(url, [] { return absl::OkStatus(); }));
  BF_ASSIGN_OR_RETURN(const MovedFleet moved, MoveFleet(*directory, *from, *database, *to));
  std::cout << "moved " << moved.books << (moved.books == 1 ? " book" : " books") << " to "
            << url.name << ", and copied " << FormatBytes(moved.copied_bytes) << " to "
            << to->Describe("") << '\n';
  return absl::OkStatus();
}

}  // namespace binfleet
