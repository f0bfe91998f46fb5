#include "server/main/lifetime.h"

#include <sys/resource.h>
#include <unistd.h>

#include <iostream>

#include "core/status.h"
#include "rpc/data_dir.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

absl::StatusOr<std::unique_ptr<Directory>> OpenDefaultDirectory() {
  BF_ASSIGN_OR_RETURN(const std::string base, MakeDefaultDataDir());
  return OpenDirectory(base + "/" + kCoordinatorFolder);
}

}  // namespace

Lifetime::Lifetime(pid_t parent) : parent_(parent) {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGINT);
  sigaddset(&signals_, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // Whoever read the log may leave first.
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on files' sizes is then an error like a full disk.
  // Each client takes a descriptor, and the usual soft limit is 1,024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

bool Lifetime::Sleep(absl::Duration duration) {
  const timespec timeout = absl::ToTimespec(duration);
  return sigtimedwait(&signals_, nullptr, &timeout) < 0 && (parent_ == 0 || getppid() == parent_);
}

absl::StatusOr<std::unique_ptr<Directory>> OpenDataDirectory(const ServingOptions& options) {
  if (options.in_memory) {
    spdlog::info("with --in-memory, nothing is kept when this process ends");
    return nullptr;
  }
  auto directory =
      options.data_dir.empty() ? OpenDefaultDirectory() : OpenDirectory(options.data_dir);
  if (directory.ok()) spdlog::info("books are kept in {}", (*directory)->path());
  return directory;
}

void AnnounceReady(const std::string& address) {
  std::cout << "ready " << address << '\n' << std::flush;
}

}  // namespace binfleet
