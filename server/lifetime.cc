#include "server/lifetime.h"

#include <sys/resource.h>
#include <unistd.h>

#include <iostream>

#include "spdlog/spdlog.h"

namespace binfleet {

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
  if (options.data_dir.empty()) {
    spdlog::info("there is no --data-dir, so nothing is kept when this process ends");
    return nullptr;
  }
  spdlog::info("books are kept in {}", options.data_dir);
  return OpenDirectory(options.data_dir);
}

void AnnounceReady(const std::string& address) {
  std::cout << "ready " << address << '\n' << std::flush;
}

}  // namespace binfleet
