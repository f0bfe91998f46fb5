#include "client/formats/csv/header.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/formats/csv/parser.h"
#include "client/formats/io/number.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr absl::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr uint64_t kMaxHeaderLine = 200;
constexpr size_t kMaxListedColumns = 40;

// A line that may be the header, split at one of the separators.
struct Candidate {
  CsvHeader header;
  absl::Status fault;  // Why the line does not split.
  size_t matches = 0;  // Requests that it names.
};

Candidate Split(const std::string& name, absl::string_view head, CsvHeader start) {
  Candidate candidate = {.header = std::move(start)};
  CsvHeader& header = candidate.header;
  bool split = false;
  CsvParser parser(name, header.separator, header.line, [&](const CsvRow& row) {
    split = true;
    if (row.empty()) return absl::CancelledError();
    for (const absl::string_view field : row.fields) {
      header.names.emplace_back(absl::StripAsciiWhitespace(field));
    }
    return absl::CancelledError();
  });
  absl::Status status;
  for (head.remove_prefix(header.offset); status.ok() && !head.empty();) {
    const absl::string_view line = head.substr(0, LineLength(head));
    status = parser.Feed(line);
    head.remove_prefix(line.size());
  }
  if (status.ok()) status = parser.Finish();
  if (!split) candidate.fault = status;
  return candidate;
}

std::vector<size_t> FindColumns(const CsvHeader& header, const std::string& name) {
  std::vector<size_t> exact;
  std::vector<size_t> loose;
  for (size_t i = 0; i < header.names.size(); ++i) {
    if (absl::EqualsIgnoreCase(header.names[i], name)) {
      (header.names[i] == name ? exact : loose).push_back(i);
    }
  }
  return exact.empty() ? loose : exact;
}

std::string ListColumns(const CsvHeader& header) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(header.names.size(), kMaxListedColumns); ++i) {
    names.push_back(QuoteField(header.names[i]));
  }
  if (names.size() < header.names.size()) names.emplace_back("...");
  return absl::StrJoin(names, ", ");
}

absl::Status PlaceColumns(std::span<const CsvRequest> requests, CsvHeader& header) {
  for (const CsvRequest& request : requests) {
    const std::vector<size_t> found = FindColumns(header, request.name);
    if (found.empty()) {
      return Invalid("no column '", request.name, "' for ", request.purpose, "; the columns are ",
                     ListColumns(header));
    }
    if (found.size() > 1) {
      return Invalid("column '", request.name, "' is ambiguous: it could be column ", found[0] + 1,
                     " or column ", found[1] + 1);
    }
    for (size_t i = 0; i < header.positions.size(); ++i) {
      if (header.positions[i] != found[0] || requests[i].name == request.name) continue;
      return Invalid("column '", header.names[found[0]], "' is ambiguous: it could be '",
                     requests[i].name, "' or '", request.name, "'");
    }
    header.positions.push_back(found[0]);
  }
  return absl::OkStatus();
}

bool LooksLikeData(const CsvHeader& row, const CsvHeader& header,
                   std::span<const CsvRequest> requests) {
  if (row.separator != header.separator || row.names.size() != header.names.size()) return false;
  bool numbers = false;
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::string& field = row.names[header.positions[i]];
    if (requests[i].type >= CsvRequest::Type::kBoolean) continue;
    if (!LooksLikeNumber(field)) return false;
    numbers = true;
  }
  return numbers;
}

// Splits line after line in every way, up to the first that names all the columns.
std::vector<Candidate> ListCandidates(const std::string& name, absl::string_view head,
                                      std::span<const CsvRequest> requests, CsvDialect dialect) {
  // The first wins where the header has one column, and so no separator.
  std::string separators = dialect.decimal == ',' ? ";,\t|" : ",;\t|";
  if (dialect.separator != 0) separators = dialect.separator;
  std::vector<Candidate> candidates;
  size_t offset = absl::StartsWith(head, kByteOrderMark) ? kByteOrderMark.size() : 0;
  bool found = false;
  for (uint64_t line = 1; line <= kMaxHeaderLine && offset < head.size() && !found; ++line) {
    for (const char separator : separators) {
      Candidate candidate = Split(name, head, {separator, offset, line});
      candidate.matches = std::ranges::count_if(requests, [&](const CsvRequest& request) {
        return !FindColumns(candidate.header, request.name).empty();
      });
      if (candidate.fault.ok() && candidate.header.names.empty()) continue;
      found = found || (candidate.fault.ok() && candidate.matches == requests.size());
      candidates.push_back(std::move(candidate));
    }
    offset += std::min(LineLength(head.substr(offset)), head.size() - offset);
  }
  return candidates;
}

}  // namespace

absl::StatusOr<CsvHeader> FindCsvHeader(const std::string& name, absl::string_view head,
                                        std::span<const CsvRequest> requests, CsvDialect dialect) {
  const std::vector<Candidate> candidates = ListCandidates(name, head, requests, dialect);
  if (candidates.empty()) return Invalid(name, ":1: no header; the file is empty");
  const Candidate& best = *std::ranges::max_element(candidates, {}, [](const Candidate& one) {
    return std::tuple(one.matches, one.header.names.size());
  });
  if (best.matches < requests.size() || !best.fault.ok()) {
    if (absl::StrContains(head, '\0')) {
      return Invalid(name, ":1: not UTF-8 text; unpack the file, or save it as UTF-8 CSV");
    }
    // A line with a broken quote splits in no way at all.
    const auto splits = [&](const Candidate& one) {
      return one.header.line == candidates[0].header.line && one.fault.ok();
    };
    if (best.matches == 0 && std::ranges::none_of(candidates, splits)) return candidates[0].fault;
  }
  CsvHeader header = best.header;
  BF_RETURN_IF_ERROR(Annotate(PlaceColumns(requests, header), name, ":", header.line));
  for (const Candidate& other : candidates) {
    if (other.header.line < header.line && LooksLikeData(other.header, header, requests)) {
      return Invalid(name, ":", other.header.line, ": a row of data stands above the header, ",
                     "which is on line ", header.line);
    }
    if (&other != &best && other.matches == best.matches && other.header.names.size() > 1) {
      return Invalid(name, ":", header.line, ": the separator is ambiguous; pass --separator");
    }
  }
  return header;
}

}  // namespace binfleet
