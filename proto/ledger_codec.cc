#include "proto/ledger_codec.h"

#include <memory>
#include <utility>

#include "core/status.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

absl::StatusOr<FilledHistogram> DecodeFilled(const v1::FilledHistogram& message) {
  BF_RETURN_IF_ERROR(CheckText("a histogram's name", message.name()));
  FilledHistogram filled = {.name = message.name()};
  for (const v1::FilledHistogram::Labels& axis : message.axes()) {
    std::vector<Label>& labels = filled.labels.emplace_back();
    labels.assign(axis.integers().begin(), axis.integers().end());
    labels.insert(labels.end(), axis.texts().begin(), axis.texts().end());
  }
  return filled;
}

void EncodeFilled(const FilledHistogram& filled, v1::FilledHistogram& message) {
  message.set_name(filled.name);
  for (const std::vector<Label>& labels : filled.labels) {
    v1::FilledHistogram::Labels& axis = *message.add_axes();
    for (const Label& label : labels) {
      if (const auto* text = std::get_if<std::string>(&label)) {
        axis.add_texts(*text);
      } else {
        axis.add_integers(std::get<int64_t>(label));
      }
    }
  }
}

}  // namespace

v1::TaskOptions ToProto(const TaskOptions& options) {
  v1::TaskOptions message;
  message.set_allow_changes(options.allow_changes);
  message.set_fingerprint(options.fingerprint);
  message.set_run(options.run);
  message.set_location(options.location);
  message.set_partial(options.partial);
  message.set_former_name(options.former_name);
  return message;
}

TaskOptions FromProto(const v1::TaskOptions& message) {
  return {.allow_changes = message.allow_changes(),
          .fingerprint = message.fingerprint(),
          .run = message.run(),
          .location = message.location(),
          .partial = message.partial(),
          .former_name = message.former_name()};
}

size_t AppendDeclaration(const std::shared_ptr<const FilledHistogram>& filled,
                         FilledHistogramTable& declared, v1::LedgerPart& part) {
  const size_t known = declared.size();
  if (declared.Number(filled) < known) return 0;
  v1::FilledHistogram& declaration = *part.add_new_histograms();
  EncodeFilled(*filled, declaration);
  return declaration.ByteSizeLong();
}

size_t AppendEntry(const LedgerEntry& entry, FilledHistogramTable& declared, v1::LedgerPart& part) {
  v1::LedgerEntry& message = *part.add_entries();
  *message.mutable_key() = ToProto(entry.key);
  message.set_location(entry.location);
  message.set_source(entry.source);
  size_t bytes = 0;
  if (entry.contents) {
    v1::LedgerEntry::Contents& contents = *message.mutable_contents();
    for (const auto& filled : entry.contents->histograms) {
      bytes += AppendDeclaration(filled, declared, part);
      contents.add_histograms(declared.Number(filled));
    }
    contents.set_summary(entry.contents->summary);
    contents.set_fingerprint(entry.contents->fingerprint);
    contents.set_run(entry.contents->run);
  }
  return bytes + message.ByteSizeLong();
}

absl::StatusOr<std::vector<LedgerEntry>> FromProto(const v1::LedgerPart& part,
                                                   FilledHistogramTable& declared) {
  for (const v1::FilledHistogram& message : part.new_histograms()) {
    BF_ASSIGN_OR_RETURN(FilledHistogram filled, DecodeFilled(message));
    const size_t known = declared.size();
    if (declared.Number(std::make_shared<const FilledHistogram>(std::move(filled))) != known) {
      return Invalid("a ledger declares histogram '", message.name(), "' twice");
    }
  }
  std::vector<LedgerEntry> entries;
  for (const v1::LedgerEntry& message : part.entries()) {
    LedgerEntry& entry = entries.emplace_back();
    entry = {.key = FromProto(message.key()),
             .location = message.location(),
             .source = message.source()};
    if (!message.has_contents()) continue;
    const v1::LedgerEntry::Contents& contents = message.contents();
    entry.contents = {.summary = contents.summary(),
                      .fingerprint = contents.fingerprint(),
                      .run = contents.run()};
    for (const uint32_t number : contents.histograms()) {
      if (number >= declared.size()) return Invalid("a ledger has no histogram number ", number);
      entry.contents->histograms.push_back(declared[number]);
    }
  }
  return entries;
}

}  // namespace binfleet
