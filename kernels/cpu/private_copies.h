#ifndef BINFLEET_KERNELS_CPU_PRIVATE_COPIES_H_
#define BINFLEET_KERNELS_CPU_PRIVATE_COPIES_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/storage.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {

// Whether `cells` are few enough, beside the work, for each thread to sum into a copy of its own.
inline bool SuitsPrivateCopies(size_t cells, size_t cell_words, size_t work, size_t threads) {
  return cells * cell_words * sizeof(Word) <= kMaxPrivateBytes &&
         work / threads >= cells * kMinWorkPerPrivateCell;
}

// Runs `add` on each thread: the first adds to `cells`, and the others to empty copies, which are
// then added to `cells` in order.
inline void SumPrivateCopies(ThreadPool& pool, size_t threads, Storage storage,
                             std::span<Word> cells,
                             absl::FunctionRef<void(size_t thread, std::span<Word> copy)> add) {
  std::vector<std::vector<Word>> copies(threads - 1);
  pool.ForEach(threads, [&](size_t thread) {
    if (thread > 0) copies[thread - 1].resize(cells.size());
    add(thread, thread == 0 ? cells : copies[thread - 1]);
  });
  const size_t words = CellWords(storage);
  const size_t parts = ThreadsWorthUsing(cells.size() * copies.size(), threads);
  pool.ForEach(parts, [&](size_t part) {
    const Run run = PartOf({0, cells.size() / words}, part, parts);
    for (const std::span<const Word> copy : copies) {
      AddCells(storage, cells.subspan(run.first * words, run.count * words),
               copy.subspan(run.first * words, run.count * words));
    }
  });
}

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_PRIVATE_COPIES_H_
