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

// One of the first lines of a file, other than a blank one.
struct HeadLine {
  size_t offset;
  uint64_t number;
  absl::string_view text;

  bool marked() const { return text[0] == '#'; }
  // A mark with no blank after it may also start a name or a label.
  bool ambiguous() const { return marked() && text.size() > 1 && !absl::ascii_isblank(text[1]); }
};

std::vector<HeadLine> ListLines(absl::string_view head, uint64_t most) {
  std::vector<HeadLine> lines;
  size_t offset = absl::StartsWith(head, kByteOrderMark) ? kByteOrderMark.size() : 0;
  for (uint64_t number = 1; number <= most && offset < head.size(); ++number) {
    const absl::string_view line = head.substr(offset, LineLength(head.substr(offset)));
    const absl::string_view text = absl::StripAsciiWhitespace(line);
    if (!text.empty()) lines.push_back({offset, number, text});
    offset += line.size();
  }
  return lines;
}

Candidate Split(const std::string& name, absl::string_view head, CsvHeader start) {
  Candidate candidate = {.header = std::move(start)};
  CsvHeader& header = candidate.header;
  bool split = false;
  CsvParser parser(name, header.separator, /*comments=*/false, header.line, [&](const CsvRow& row) {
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

size_t CountMatches(const CsvHeader& header, std::span<const CsvRequest> requests) {
  return std::ranges::count_if(requests, [&](const CsvRequest& request) {
    return !FindColumns(header, request.name).empty();
  });
}

// Splits line after line in every way, up to the first that names all the columns.
std::vector<Candidate> ListCandidates(const std::string& name, absl::string_view head,
                                      std::span<const CsvRequest> requests,
                                      absl::string_view separators, bool skip_comments) {
  std::vector<Candidate> candidates;
  bool found = false;
  for (const HeadLine& line : ListLines(head, kMaxHeaderLine)) {
    if (skip_comments && line.marked() && !line.ambiguous()) continue;
    for (const char separator : separators) {
      Candidate candidate = Split(name, head, {separator, line.offset, line.number});
      candidate.matches = CountMatches(candidate.header, requests);
      if (candidate.fault.ok() && candidate.header.names.empty()) continue;
      found = found || (candidate.fault.ok() && candidate.matches == requests.size());
      candidates.push_back(std::move(candidate));
    }
    if (found) break;
  }
  return candidates;
}

// Finds a header that is a row like the others.
absl::StatusOr<CsvHeader> FindHeaderRow(const std::string& name, absl::string_view head,
                                        std::span<const CsvRequest> requests,
                                        absl::string_view separators, bool skip_comments) {
  const std::vector<Candidate> candidates =
      ListCandidates(name, head, requests, separators, skip_comments);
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

// Blanks also stand within the names of CSV, so they separate only if the next row agrees.
bool NextRowIsAsWide(const std::string& name, absl::string_view head, const CsvHeader& header) {
  for (const HeadLine& line : ListLines(head, header.line + kMaxHeaderLine)) {
    if (line.number <= header.line) continue;
    const Candidate row = Split(name, head, {header.separator, line.offset, line.number});
    return row.header.names.size() == header.names.size();
  }
  return true;
}

// The start of a file as np.savetxt writes it: any comments, and then data.
struct Preamble {
  std::vector<HeadLine> comments;
  std::vector<CsvHeader> first_row;  // As each separator splits it. Empty if there is no data.
};

// With `may_have_header`, any line that starts with the mark is taken for a comment.
Preamble ReadPreamble(const std::string& name, absl::string_view head, absl::string_view separators,
                      bool may_have_header) {
  Preamble preamble;
  for (const HeadLine& line : ListLines(head, UINT64_MAX)) {
    if (line.marked() && (may_have_header || !line.ambiguous())) {
      preamble.comments.push_back(line);
      continue;
    }
    for (const char separator : separators) {
      preamble.first_row.push_back(Split(name, head, {separator, line.offset, line.number}).header);
      preamble.first_row.back().comments = true;
    }
    break;
  }
  return preamble;
}

// The header of data that has these columns, if a separator splits the first row into as many.
std::optional<CsvHeader> HeaderWith(const std::vector<std::string>& names,
                                    const Preamble& preamble) {
  if (preamble.first_row.empty()) return CsvHeader{.names = names, .comments = true};
  for (CsvHeader header : preamble.first_row) {
    if (header.names.size() != names.size()) continue;
    header.names = names;
    return header;
  }
  return std::nullopt;
}

// Whether both name all the columns, in different places, as "x w" and "sorted x" do for x. The
// same words in another order are taken for a title above the header.
bool Disagree(const CsvHeader& a, const CsvHeader& b, std::span<const CsvRequest> requests) {
  const auto is_elsewhere = [&](const CsvRequest& request) {
    return FindColumns(a, request.name) != FindColumns(b, request.name);
  };
  return CountMatches(a, requests) == requests.size() &&
         std::ranges::any_of(requests, is_elsewhere) &&
         !std::ranges::is_permutation(a.names, b.names);
}

// The comment that names most of the columns, and of those the last. np.savetxt writes it as it is
// given, so its separator need not be that of the data.
absl::StatusOr<std::optional<CsvHeader>> FindHeaderComment(const std::string& name,
                                                           absl::string_view head,
                                                           std::span<const CsvRequest> requests,
                                                           const Preamble& preamble) {
  const auto rank = [&](const CsvHeader& one) {
    return std::tuple(CountMatches(one, requests), one.names.size());
  };
  std::optional<CsvHeader> best;
  std::optional<uint64_t> rival_line;
  for (const HeadLine& comment : preamble.comments) {
    for (const char separator : {' ', '|', '\t', ';', ','}) {
      const CsvHeader split = Split(name, comment.text.substr(1), {separator}).header;
      std::optional<CsvHeader> header = HeaderWith(split.names, preamble);
      if (!header || split.names.empty() || (best && rank(*header) < rank(*best))) continue;
      if (best && rank(*best) < rank(*header)) {
        rival_line.reset();
      } else if (best && Disagree(*best, *header, requests)) {
        rival_line = best->line - 1;
      }
      if (preamble.first_row.empty()) header->separator = separator;
      // The reader decides what the lines below it are, since a label may start with the mark.
      const absl::string_view rest = head.substr(comment.offset);
      header->offset = comment.offset + std::min(LineLength(rest), rest.size());
      header->line = comment.number + 1;
      best = std::move(header);
    }
  }
  if (!rival_line || preamble.first_row.empty()) return best;
  return Invalid(name, ": the comments on lines ", *rival_line, " and ", best->line - 1,
                 " could each be the header; name the columns with --columns");
}

absl::StatusOr<CsvHeader> WithPositions(const std::string& name, CsvHeader header,
                                        std::span<const CsvRequest> requests) {
  BF_RETURN_IF_ERROR(Annotate(PlaceColumns(requests, header), name));
  return header;
}

bool HoldsOnlyNumbers(const CsvHeader& row) {
  return !row.names.empty() && std::ranges::all_of(row.names, [](const std::string& field) {
    return ParseReal(field).has_value();
  });
}

}  // namespace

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

absl::StatusOr<CsvHeader> FindCsvHeader(const std::string& name, absl::string_view head,
                                        std::span<const CsvRequest> requests,
                                        const CsvDialect& dialect) {
  // The first wins where the header has one column, and so no separator.
  std::string separators = dialect.decimal == ',' ? ";,\t|" : ",;\t|";
  const std::string with_blanks =
      dialect.separator != 0 ? std::string(1, dialect.separator) : separators + " ";
  if (dialect.separator != 0) separators = with_blanks;
  const Preamble preamble = ReadPreamble(name, head, with_blanks, dialect.names.empty());
  if (!dialect.names.empty()) {
    const std::optional<CsvHeader> given = HeaderWith(dialect.names, preamble);
    if (given) return WithPositions(name, *given, requests);
    return Invalid(name, ":", preamble.first_row[0].line, ": the row does not have the ",
                   dialect.names.size(), " fields that --columns names");
  }

  // A row that names the columns outranks a comment that does.
  absl::StatusOr<CsvHeader> row = FindHeaderRow(name, head, requests, separators, true);
  if (row.ok()) return row;
  absl::StatusOr<CsvHeader> spaced = FindHeaderRow(name, head, requests, " ", true);
  if (dialect.separator == 0 && spaced.ok() && NextRowIsAsWide(name, head, *spaced)) return spaced;
  BF_ASSIGN_OR_RETURN(const std::optional<CsvHeader> comment,
                      FindHeaderComment(name, head, requests, preamble));
  const bool complete = comment && CountMatches(*comment, requests) == requests.size();
  if (complete) return WithPositions(name, *comment, requests);
  row = FindHeaderRow(name, head, requests, separators, false);  // A column such as "# of hits".
  if (row.ok()) return row;

  const auto numbers = std::ranges::find_if(preamble.first_row, HoldsOnlyNumbers);
  if (numbers == preamble.first_row.end()) {
    // Where blanks are all that splits the first row, they give the better list of its columns.
    const auto splits = [](const CsvHeader& one) { return one.names.size() > 1; };
    const auto split = std::ranges::find_if(preamble.first_row, splits);
    const bool by_blanks = split != preamble.first_row.end() && split->separator == ' ' &&
                           !spaced.ok() && NextRowIsAsWide(name, head, *split);
    if (comment && CountMatches(*comment, requests) > 0) {
      return WithPositions(name, *comment, requests);
    }
    return by_blanks && !absl::StrContains(head, '\0') ? spaced : row;
  }
  const auto is_first = [&](const CsvRequest& one) { return one.name == requests[0].name; };
  if (preamble.comments.empty() && numbers->names.size() == 1 && !requests.empty() &&
      std::ranges::all_of(requests, is_first)) {
    return WithPositions(name, *HeaderWith({requests[0].name}, preamble), requests);
  }
  const absl::Status fault =
      comment ? WithPositions(name, *comment, requests).status() : row.status();
  return Invalid(fault.message(), "; if the file has no header, name its columns with --columns");
}

}  // namespace binfleet
