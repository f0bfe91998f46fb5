#include "server/main/logging.h"

#include <memory>

#include "absl/time/time.h"
#include "grpc/support/log.h"
#include "nlohmann/json.hpp"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

class JsonFormatter final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    using Json = nlohmann::ordered_json;
    const auto text = [](spdlog::string_view_t view) {
      return std::string(view.data(), view.size());
    };
    const Json object = {
        {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(entry.time),
                                  absl::UTCTimeZone())},
        {"level", text(spdlog::level::to_string_view(entry.level))},
        {"role", text(entry.logger_name)},
        {"message", text(entry.payload)}};
    const std::string line = object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
    out.append(line.data(), line.data() + line.size());
  }

  std::unique_ptr<formatter> clone() const override { return std::make_unique<JsonFormatter>(); }
};

}  // namespace

void StartLogging(const std::string& role, const LogOptions& options) {
  spdlog::set_default_logger(spdlog::stderr_color_mt(role));
  spdlog::set_level(spdlog::level::from_str(options.level));
  if (options.format == "json") spdlog::set_formatter(std::make_unique<JsonFormatter>());
#ifdef BINFLEET_GRPC_HAS_LOG_HOOK
  // gRPC's threads may log while the process exits, so this logger is never destroyed.
  static auto* const logger = new std::shared_ptr<spdlog::logger>(spdlog::default_logger());
  gpr_set_log_function(
      [](gpr_log_func_args* entry) { (*logger)->warn("gRPC: {}", entry->message); });
#endif
}

}  // namespace binfleet
