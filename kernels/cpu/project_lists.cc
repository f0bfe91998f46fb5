#include "kernels/cpu/project_lists.h"

#include <array>
#include <cstring>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/private_copies.h"
#include "kernels/scaled_total.h"
#include "kernels/sparse/cell_mapper.h"
#include "kernels/total.h"

namespace binfleet::cpu {
namespace {

// Calls add(total, cell, factor) for each cell that reaches the window, and then finish(total,
// place) for each place that one has reached. Threads share out the lists if the window is small,
// and otherwise the window. If the result's cells are Sums, `in_place` points to them, and a large
// window then needs neither totals nor `finish`.
template <typename Sum, typename Add, typename Finish>
absl::Status SumLists(size_t cell_words, std::span<const CellList> lists,
                      const Projection& projection, Run window, Sum* in_place, ThreadPool& pool,
                      const Add& add, const Finish& finish) {
  if (lists.empty()) return absl::OkStatus();
  constexpr size_t kSumWords = sizeof(Sum) / sizeof(Word);
  size_t work = 0;
  for (const CellList& list : lists) work += list.count;
  const size_t threads = pool.ThreadsFor(work);
  const size_t copies = SuitsPrivateCopies(window.count, kSumWords, work, threads) ? threads : 1;
  const bool has_totals = in_place == nullptr || copies > 1;
  BF_ASSIGN_OR_RETURN(const ZeroedWords memory,
                      ZeroedWords::Allocate(has_totals ? copies * window.count * kSumWords : 0));
  Sum* totals = has_totals ? reinterpret_cast<Sum*>(memory.words().data()) : in_place;

  const CellMapper mapper(projection);
  pool.ForEach(threads, [&](size_t thread) {
    const bool has_copy = copies == threads;
    const Run own = has_copy ? PartOf({0, lists.size()}, thread, threads) : Run{0, lists.size()};
    const Run part = has_copy ? window : PartOf(window, thread, threads);
    Sum* first = totals + (has_copy ? thread * window.count : part.first - window.first);
    for (const CellList& list : lists.subspan(own.first, own.count)) {
      if (!has_copy && Intersect(projection.Bounds(list.bounds), part).count == 0) continue;
      const Word* cell = list.words(cell_words);
      for (const uint64_t number : std::span(list.numbers(), list.count)) {
        double factor = 1;
        const uint64_t place = mapper.Target(number, factor) - part.first;
        if (place < part.count) add(first[place], cell, factor);
        cell += cell_words;
      }
    }
  });
  if (!has_totals) return absl::OkStatus();
  pool.ForEachRange(window.count, [&](Run part, size_t /*thread*/) {
    for (uint64_t i = part.first; i < part.first + part.count; ++i) {
      for (size_t copy = 1; copy < copies; ++copy) totals[i].Add(totals[copy * window.count + i]);
      if (!IsEmpty(&memory.words()[i * kSumWords], kSumWords)) finish(totals[i], i);
    }
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status AddLists(Storage storage, std::span<const CellList> lists,
                      const Projection& projection, Run window, Word* into, ThreadPool& pool) {
  const size_t words = CellFormat::Reduced(storage).words();
  return VisitStorage(storage, [&]<Storage kStorage>(StorageTag<kStorage>) {
    using Sum = Total<kStorage>;
    const auto add = [](Sum& total, const Word* cell, double /*factor*/) { total.AddPlain(cell); };
    const auto finish = [&](const Sum& total, uint64_t place) {
      std::array<Word, kMaxCellWords> reduced = {};
      total.Write(reduced.data(), 0);
      AddMultiple(kStorage, into + place * words, kStorage, reduced.data(), {});
    };
    Sum* in_place = Sum::kCompensated ? nullptr : reinterpret_cast<Sum*>(into);
    return SumLists<Sum>(CellWords(storage), lists, projection, window, in_place, pool, add,
                         finish);
  });
}

absl::Status AddScaledLists(Storage storage, std::span<const CellList> lists,
                            const ScaledProjection& scaled, Word* into, ThreadPool& pool) {
  return VisitScaledTotal(storage, scaled.reduction, [&]<typename Sum>(auto /*storage*/, Sum) {
    const auto add = [&](Sum& total, const Word* cell, double factor) {
      total.AddPlain(cell, Times(scaled.factors, factor));
    };
    auto* cells = reinterpret_cast<Sum*>(into);
    const auto finish = [cells](const Sum& total, uint64_t place) { cells[place].Add(total); };
    return SumLists<Sum>(CellWords(storage), lists, scaled.projection, scaled.window, cells, pool,
                         add, finish);
  });
}

}  // namespace binfleet::cpu
