#ifndef BINFLEET_SERVER_MAIN_LOGGING_H_
#define BINFLEET_SERVER_MAIN_LOGGING_H_

#include <string>

namespace binfleet {

struct LogOptions {
  std::string level = "info";
  std::string format = "text";  // Or "json", for one object a line.
};

// Sends spdlog's messages to stderr.
void StartLogging(const std::string& role, const LogOptions& options);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MAIN_LOGGING_H_
