#include "client/formats/io/python_helper.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>

#include "core/status.h"

namespace binfleet {
namespace {

absl::Status HelperEnded() {
  return absl::AbortedError("the Python process that reads it has ended (see BINFLEET_PYTHON)");
}

}  // namespace

PythonHelper::~PythonHelper() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);  // It writes only to files without a name.
  waitpid(pid_, nullptr, 0);
  close(socket_);
}

absl::StatusOr<PythonHelper::Message> PythonHelper::Ask(const std::string& subject,
                                                        const Message& request) {
  if (pid_ == 0) BF_RETURN_IF_ERROR(Start(subject));
  BF_RETURN_IF_ERROR(Send(request));
  return Receive();
}

absl::Status PythonHelper::Start(const std::string& subject) {
  const char* python = std::getenv("BINFLEET_PYTHON");
  if (python == nullptr || *python == '\0') {
    return absl::UnimplementedError(absl::StrCat(
        "reading ", subject,
        " takes the Python package: pip install 'binfleet[files]', and run the `binfleet` command "
        "that comes with it, or name its interpreter in BINFLEET_PYTHON"));
  }
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "socketpair");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // -P keeps the files of the working folder from being imported.
  std::array<const char*, 5> command = {python, "-P", "-m", "binfleet._helper", nullptr};
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, python, &actions, nullptr, const_cast<char**>(command.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    return absl::ErrnoToStatus(error, absl::StrCat("BINFLEET_PYTHON=", python));
  }
  pid_ = pid;
  socket_ = ends[0];
  return absl::OkStatus();
}

absl::Status PythonHelper::Send(const Message& message) const {
  std::string bytes;
  const auto add_size = [&](uint64_t size) {
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
  };
  add_size(message.size());
  for (const std::string& field : message) {
    add_size(field.size());
    bytes += field;
  }
  for (absl::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return HelperEnded();
    if (count > 0) rest.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<PythonHelper::Message> PythonHelper::Receive() const {
  uint64_t size = 0;
  BF_RETURN_IF_ERROR(ReceiveBytes(&size, sizeof size));
  Message message(size);
  for (std::string& field : message) {
    BF_RETURN_IF_ERROR(ReceiveBytes(&size, sizeof size));
    field.resize(size);
    BF_RETURN_IF_ERROR(ReceiveBytes(field.data(), size));
  }
  if (message.at(0) == "error") return Invalid(message.at(1));
  return message;
}

absl::Status PythonHelper::ReceiveBytes(void* bytes, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(socket_, static_cast<char*>(bytes) + done, size - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return HelperEnded();
    if (count > 0) done += count;
  }
  return absl::OkStatus();
}

}  // namespace binfleet
