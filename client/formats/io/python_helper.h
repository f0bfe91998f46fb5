#ifndef BINFLEET_CLIENT_FORMATS_IO_PYTHON_HELPER_H_
#define BINFLEET_CLIENT_FORMATS_IO_PYTHON_HELPER_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// A child process that reads the formats for which only Python has libraries. It runs
// binfleet/_helper.py, which describes the messages, in the interpreter that BINFLEET_PYTHON names.
// The package's `binfleet` command sets that variable. The child starts at the first request.
class PythonHelper {
 public:
  using Message = std::vector<std::string>;

  PythonHelper() = default;
  PythonHelper(const PythonHelper&) = delete;
  PythonHelper& operator=(const PythonHelper&) = delete;
  ~PythonHelper();

  // Returns the first answer. `subject` is what needs Python, as in "a ROOT file".
  absl::StatusOr<Message> Ask(const std::string& subject, const Message& request);
  // Returns a further answer.
  absl::StatusOr<Message> Receive() const;

 private:
  absl::Status Start(const std::string& subject);
  absl::Status Send(const Message& message) const;
  absl::Status ReceiveBytes(void* bytes, size_t size) const;

  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_PYTHON_HELPER_H_
