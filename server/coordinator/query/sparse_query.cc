#include "server/coordinator/query/sparse_query.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "server/coordinator/query/stored_term.h"
#include "server/protocol/plan_codec.h"

namespace binfleet {
namespace {

// A call for fewer cells would cost more than they do.
constexpr size_t kMinCellsPerCall = size_t{1} << 12;

// The terms of one sum that have cells in one shard.
struct ShardTerms {
  absl::StatusOr<SparseCells> operator()(uint64_t first) const {
    const auto describe = [&](HomeId home) {
      worker_pb::CollectRequest request;
      worker_pb::Window& window = *request.mutable_filled() = ToProto(*sum, {first, limit});
      for (const auto& [term, source] : terms)
        *window.add_terms() = DescribeTerm(*term, *source, home);
      return request;
    };
    SparseCells cells;
    const auto append = [&](const worker_pb::Piece& piece) {
      std::ranges::copy(ViewAs<uint64_t>(piece.numbers()), std::back_inserter(cells.numbers));
      std::ranges::copy(ViewAs<Word>(piece.words()), std::back_inserter(cells.words));
      cells.end = piece.end();
      return absl::OkStatus();
    };
    BF_RETURN_IF_ERROR(read->Retry([&] {
      cells = {.end = 0};
      return read->Collect(shard, describe, append);
    }));
    const size_t words = cells.numbers.size() * CellFormat::Reduced(sum->storage).words();
    if (cells.end > first && cells.words.size() == words) return cells;
    return absl::InternalError("a worker sent malformed cells");
  }

  const PinnedRead* read = nullptr;
  const PlannedSum* sum = nullptr;
  ShardKey shard;
  std::vector<std::pair<const PlannedTerm*, const TermSource*>> terms;
  size_t limit = 0;
};

}  // namespace

uint64_t SparseQueryBytes(const Plan& plan) {
  // The shards' pieces, and their merger while it is sorted.
  constexpr uint64_t kCopies = 3;
  const uint64_t cell_bytes = (1 + CellFormat::Reduced(plan.storage).words()) * sizeof(Word);
  return kCopies * std::min<uint64_t>(plan.result.stored_cells, kSparseReadCells) * cell_bytes;
}

SparseEvaluator NewSparseQuery(const PinnedRead& read, std::span<const Terms> sums) {
  std::vector<const TermSource*> sources;
  for (const Terms& terms : sums) {
    for (const Term* term : StoredTerms(terms)) sources.push_back(&read.source(*term));
  }
  const auto find_parts = [&read, sources](const PlannedSum& sum) {
    std::map<ShardKey, ShardTerms> shards;
    for (const PlannedTerm& term : sum.terms) {
      if (term.computed != nullptr || sources[term.stored]->numbers.empty()) continue;
      const TermSource& source = *sources[term.stored];
      for (const Cut::Holder& holder : source.holders) {
        shards[{source.book, holder.shard}].terms.emplace_back(&term, &source);
      }
    }
    std::vector<FetchCells> parts;
    parts.reserve(shards.size());
    for (auto& [shard, own] : shards) {
      parts.emplace_back(ShardTerms{&read, &sum, shard, std::move(own.terms),
                                    std::max(kSparseReadCells / shards.size(), kMinCellsPerCall)});
    }
    return parts;
  };
  return {find_parts, read.check()};
}

}  // namespace binfleet
