#include "client/formats/spooled_cut.h"

#include <algorithm>
#include <cstring>

#include "core/status.h"

namespace binfleet {
namespace {

constexpr uint64_t kRecordsPerRead = 4096;

}  // namespace

absl::Status SpooledCut::OnHistogram(const std::string& name,
                                     std::shared_ptr<const Layout> layout) {
  labels_.clear();
  block_bins_.clear();
  for (const size_t axis : layout->growing_axes())
    labels_.emplace_back(layout->axes()[axis].labels);
  results_.push_back({.name = name, .layout = std::move(layout), .offset = size_});
  return absl::OkStatus();
}

absl::Status SpooledCut::OnBlocks(std::span<const BlockLabels> blocks) {
  for (const BlockLabels& block : blocks) {
    for (size_t i = 0; i < labels_.size(); ++i) {
      const std::optional<uint64_t> bin = labels_[i].Find(block[i]);
      if (!bin) return absl::InternalError("a block has a label that its axis does not list");
      block_bins_.push_back(*bin);
    }
  }
  return absl::OkStatus();
}

void SpooledCut::AppendRecord(uint64_t index, const Word* cell, std::vector<Word>& records) const {
  const Layout& layout = *results_.back().layout;
  const size_t first = records.size();
  records.resize(first + layout.axes().size());
  const uint64_t block = index / layout.cells_per_block();
  for (size_t i = 0; i < labels_.size(); ++i) {
    records[first + layout.growing_axes()[i]] = block_bins_[block * labels_.size() + i];
  }
  for (size_t i = 0; i < layout.fixed_axes().size(); ++i) {
    const Binner& binner = layout.binners()[i];
    records[first + layout.fixed_axes()[i]] = index / binner.stride % binner.extent();
  }
  records.insert(records.end(), cell, cell + layout.cell_words());
}

absl::Status SpooledCut::OnCells(const Sums& cells) {
  const size_t words = results_.back().layout->cell_words();
  std::vector<Word> records;
  const Word* cell = cells.words.data();
  for (const Run& run : cells.runs) {
    for (uint64_t i = 0; i < run.count; ++i, cell += words) {
      if (IsEmpty(cell, words)) continue;
      AppendRecord(run.first + i, cell, records);
      ++results_.back().filled;
    }
  }
  if (records.empty()) return absl::OkStatus();
  const size_t bytes = records.size() * sizeof(Word);
  size_ += bytes;
  return scratch_.Write({reinterpret_cast<const char*>(records.data()), bytes});
}

absl::Status SpooledCut::OnTasks(std::span<const TaskKey> keys) {
  tasks_.insert(tasks_.end(), keys.begin(), keys.end());
  return absl::OkStatus();
}

absl::Status SpooledCut::VisitCells(const Result& result, const CellVisitor& visit) {
  const size_t rank = result.layout->axes().size();
  const size_t record_words = rank + result.layout->cell_words();
  BF_RETURN_IF_ERROR(scratch_.Seek(result.offset));
  std::vector<Word> records;
  for (uint64_t done = 0; done < result.filled; done += kRecordsPerRead) {
    records.resize(std::min(kRecordsPerRead, result.filled - done) * record_words);
    const size_t size = records.size() * sizeof(Word);
    BF_ASSIGN_OR_RETURN(const std::string bytes, scratch_.Read(size));
    if (bytes.size() != size) return absl::DataLossError("the scratch file was cut short");
    std::memcpy(records.data(), bytes.data(), size);
    for (size_t at = 0; at < records.size(); at += record_words) {
      visit({&records[at], rank}, &records[at + rank]);
    }
  }
  return absl::OkStatus();
}

}  // namespace binfleet
