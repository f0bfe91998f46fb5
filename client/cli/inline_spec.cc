#include "client/cli/inline_spec.h"

#include <span>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/formats/io/number.h"
#include "core/status.h"

namespace binfleet {
namespace {

using Parts = std::span<const std::string>;

absl::StatusOr<Axis> WithOptions(Axis axis, Parts options) {
  for (const std::string& option : options) {
    const bool transformable =
        axis.kind == AxisKind::kRegular && axis.transform == Transform::kNone;
    if (option == "circular") {
      axis.circular = true;
    } else if (option == "growth") {
      axis.growth = true;
    } else if (option == "noflow") {
      axis.underflow = axis.overflow = false;
    } else if (option == "nanflow") {
      axis.nanflow = true;
    } else if (transformable && (option == "log" || option == "sqrt")) {
      axis.transform = option == "log" ? Transform::kLog : Transform::kSqrt;
    } else if (transformable && absl::StartsWith(option, "pow=")) {
      axis.transform = Transform::kPow;
      BF_ASSIGN_OR_RETURN(axis.power, ToReal(option.substr(4)));
    } else {
      return Invalid("'", option, "' is not an option that this axis can take");
    }
  }
  return axis;
}

absl::StatusOr<Axis> ParseAxis(const std::string& name, const std::string& kind, Parts rest) {
  if (kind == "bool" && rest.empty()) return Axis::Boolean(name);
  if (kind == "strcat" || kind == "intcat") {
    const Parts options = rest.last(!rest.empty() && rest.back() == "noflow" ? 1 : 0);
    rest = rest.first(rest.size() - options.size());
    if (kind == "strcat") {
      return WithOptions(Axis::StrCategory(name, {rest.begin(), rest.end()}, rest.empty()),
                         options);
    }
    std::vector<int64_t> labels;
    for (const std::string& part : rest) {
      BF_ASSIGN_OR_RETURN(labels.emplace_back(), ToInteger(part));
    }
    return WithOptions(Axis::IntCategory(name, labels, rest.empty()), options);
  }
  if (kind == "edges") {
    std::vector<double> edges;
    for (; !rest.empty() && ParseReal(rest[0]); rest = rest.subspan(1)) {
      edges.push_back(*ParseReal(rest[0]));
    }
    return WithOptions(Axis::Variable(name, std::move(edges)), rest);
  }
  if (kind == "int" && rest.size() >= 2) {
    BF_ASSIGN_OR_RETURN(const int64_t start, ToInteger(rest[0]));
    BF_ASSIGN_OR_RETURN(const int64_t stop, ToInteger(rest[1]));
    return WithOptions(Axis::Integer(name, start, stop), rest.subspan(2));
  }
  if (!ParseReal(kind) || rest.size() < 2) {
    return Invalid("expected NAME:BINS:START:STOP or another form from `binfleet book --help`");
  }
  BF_ASSIGN_OR_RETURN(const int64_t bins, ToInteger(kind));
  BF_ASSIGN_OR_RETURN(const double start, ToReal(rest[0]));
  BF_ASSIGN_OR_RETURN(const double stop, ToReal(rest[1]));
  return WithOptions(Axis::Regular(name, bins, start, stop), rest.subspan(2));
}

}  // namespace

absl::StatusOr<Booking> ParseInlineSpec(const std::string& text) {
  const size_t equals = text.find_first_of("=:");
  if (equals == std::string::npos || text[equals] != '=') {
    return Invalid("'", text, "' is not of the form NAME=AXIS[,AXIS...], as in mass=M:120:60:120");
  }
  Booking booking = {.name = text.substr(0, equals)};
  for (const absl::string_view entry : absl::StrSplit(text.substr(equals + 1), ',')) {
    std::vector<std::string> parts = absl::StrSplit(absl::StripAsciiWhitespace(entry), ':');
    if (parts.size() == 1) parts.emplace_back();
    absl::StatusOr<Axis> axis = ParseAxis(parts[0], parts[1], Parts(parts).subspan(2));
    BF_RETURN_IF_ERROR(Annotate(axis.status(), "axis '", entry, "'"));
    booking.spec.axes.push_back(*std::move(axis));
  }
  return booking;
}

}  // namespace binfleet
