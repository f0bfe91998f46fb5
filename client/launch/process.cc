#include "client/launch/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "core/clock.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr absl::Duration kStartTimeout = absl::Minutes(30);  // A worker first loads its cells.
constexpr absl::Duration kStopTimeout = absl::Seconds(30);   // A last checkpoint is optional.

void AppendPointers(std::vector<std::string>& strings, std::vector<char*>& pointers) {
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Process>> Process::Start(std::vector<std::string> command,
                                                        std::vector<std::string> environment) {
  std::vector<char*> arguments;
  AppendPointers(command, arguments);
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!absl::StartsWith(*variable, "BINFLEET_")) variables.push_back(*variable);
  }
  AppendPointers(environment, variables);  // getenv finds the first of a name.

  std::array<int, 2> pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDOUT_FILENO);
  // In a session of its own, the child does not get the Ctrl-C that is meant for its parent.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const absl::Cleanup cleanup = [&] {
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(pipe[1]);
  };
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  if (error == 0) return std::unique_ptr<Process>(new Process(pid, pipe[0]));
  close(pipe[0]);
  return absl::ErrnoToStatus(error, "cannot run " + command[0]);
}

Process::Process(pid_t pid, int output) : pid_(pid), output_(output) {}

Process::~Process() {
  close(output_);
  Signal(SIGTERM);
  const MonotonicTime deadline = MonotonicNow() + kStopTimeout;
  while (Running()) {
    // A needless SIGCONT would cancel the stop that a tracer waits for, as LeakSanitizer's does.
    siginfo_t stopped = {};
    waitid(P_PID, pid_, &stopped, WSTOPPED | WNOHANG | WNOWAIT);
    if (stopped.si_pid != 0) Signal(SIGCONT);
    if (MonotonicNow() > deadline) Signal(SIGKILL);
    absl::SleepFor(absl::Milliseconds(2));
  }
}

absl::StatusOr<std::string> Process::AwaitReady() {
  const MonotonicTime deadline = MonotonicNow() + kStartTimeout;
  std::string line;
  while (MonotonicNow() < deadline) {
    pollfd readable = {.fd = output_, .events = POLLIN};
    if (poll(&readable, 1, 1000) <= 0) continue;
    char next = 0;
    if (read(output_, &next, 1) != 1) {
      return absl::FailedPreconditionError("it ended before it was ready; its log says why");
    }
    if (next != '\n') {
      line += next;
    } else if (const std::string whole = std::exchange(line, {}); whole.starts_with("ready ")) {
      return std::string(absl::StripPrefix(whole, "ready "));
    } else if (whole.starts_with("unusable ")) {
      return absl::UnavailableError(absl::StripPrefix(whole, "unusable "));
    }
  }
  return absl::DeadlineExceededError("it did not get ready in time");
}

bool Process::Running() {
  // This fails in a forked copy of the parent, which therefore leaves the daemon alone.
  reaped_ = reaped_ || waitpid(pid_, nullptr, WNOHANG) != 0;
  return !reaped_;
}

void Process::Signal(int signal) {
  if (!Running()) return;
  kill(pid_, signal);
  // Its other threads run on until one has taken the signal.
  siginfo_t stopped = {};
  if (signal == SIGSTOP) waitid(P_PID, pid_, &stopped, WSTOPPED | WEXITED | WNOWAIT);
}

}  // namespace binfleet
