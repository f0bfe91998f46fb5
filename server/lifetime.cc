#include "server/lifetime.h"

#include <unistd.h>

#include <iostream>

namespace binfleet {

Lifetime::Lifetime(pid_t parent) : parent_(parent) {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGINT);
  sigaddset(&signals_, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // Whoever read the log may leave first.
}

bool Lifetime::Sleep(absl::Duration duration) {
  const timespec timeout = absl::ToTimespec(duration);
  return sigtimedwait(&signals_, nullptr, &timeout) < 0 && (parent_ == 0 || getppid() == parent_);
}

void AnnounceReady(const std::string& address) {
  std::cout << "ready " << address << '\n' << std::flush;
}

}  // namespace binfleet
