#include "kernels/cuda/classes.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

// Sets `order` and `examples`. `first_rows` is on the device.
absl::Status FetchExamples(Context& context, std::span<const ClassColumn> columns,
                           const uint32_t* first_rows, uint32_t count, RowClasses& classes) {
  // The rows themselves travel as a last column, since each copy to the host is a wait.
  std::vector<Word> values((columns.size() + 1) * count);
  BF_ASSIGN_OR_RETURN(const auto taken, context.fill_pool().AllocateZeros<Word>(values.size()));
  Word* next = taken.get();
  for (const ClassColumn& column : columns) {
    BF_RETURN_IF_CUDA_ERROR(
        LaunchTakeExamples(context.gpu(), column.values, first_rows, count, next));
    next += count;
  }
  std::vector<uint32_t> rows(count);
  BF_RETURN_IF_CUDA_ERROR(cudaMemcpyAsync(next, first_rows, std::span(rows).size_bytes(),
                                          cudaMemcpyDeviceToDevice, context.gpu().stream));
  BF_RETURN_IF_ERROR(context.Download(values.data(), taken.get(), std::span(values).size_bytes()));
  std::memcpy(rows.data(), &values[columns.size() * count], std::span(rows).size_bytes());

  classes.order.resize(count);
  std::iota(classes.order.begin(), classes.order.end(), 0);
  std::ranges::sort(classes.order, {}, [&rows](uint32_t number) { return rows[number]; });
  for (size_t i = 0; i < columns.size(); ++i) {
    std::vector<Word>& examples = classes.examples.emplace_back();
    for (const uint32_t number : classes.order) examples.push_back(values[i * count + number]);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<RowClasses>> Classify(Context& context,
                                                   std::span<const ClassColumn> columns) {
  const Pool& pool = context.fill_pool();
  const Gpu& gpu = context.gpu();
  const auto rows = static_cast<uint32_t>(columns[0].values.size);
  const uint32_t limit = std::min(rows, tuning::kMaxClasses);
  const auto bits = static_cast<int>(std::bit_width(2 * limit - 1));
  const size_t slots = size_t{1} << bits;
  BF_ASSIGN_OR_RETURN(DeviceArray<uint32_t> of_rows, pool.Allocate<uint32_t>(rows));
  BF_ASSIGN_OR_RETURN(const auto keys, pool.Allocate<int64_t>(slots));
  BF_ASSIGN_OR_RETURN(const auto earlier, pool.Allocate<uint32_t>(slots));
  BF_ASSIGN_OR_RETURN(const auto first_rows, pool.Allocate<uint32_t>(limit + 1));
  // The count follows the states, so that one call clears both.
  BF_ASSIGN_OR_RETURN(const auto states, pool.Allocate<uint32_t>(slots + 1));
  ClassView view = {.classes = of_rows.get(),
                    .table = {keys.get(), earlier.get(), states.get(), bits},
                    .count = states.get() + slots,
                    .limit = limit,
                    .first_rows = first_rows.get()};
  uint32_t count = 0;
  for (const ClassColumn& column : columns) {
    BF_RETURN_IF_CUDA_ERROR(
        cudaMemsetAsync(states.get(), 0, (slots + 1) * sizeof(uint32_t), gpu.stream));
    BF_RETURN_IF_CUDA_ERROR(
        cudaMemsetAsync(first_rows.get(), 0xff, (limit + 1) * sizeof(uint32_t), gpu.stream));
    view.column = column;
    view.refines = count > 1;
    BF_RETURN_IF_CUDA_ERROR(LaunchClassify(gpu, view));
    BF_RETURN_IF_ERROR(context.Download(&count, view.count, sizeof(count)));
    if (count > limit) return std::nullopt;
  }
  RowClasses classes = {.of_rows = {ColumnType::kUint32, of_rows.get(), rows, /*on_device=*/true}};
  classes.owner = std::move(of_rows);
  BF_RETURN_IF_ERROR(FetchExamples(context, columns, first_rows.get(), count, classes));
  return classes;
}

}  // namespace

absl::StatusOr<std::optional<RowClasses>> ClassifyRows(Context& context,
                                                       std::span<const ClassColumn> columns) {
  if (columns[0].values.size >= UINT32_MAX) return std::nullopt;
  absl::StatusOr<std::optional<RowClasses>> classes = Classify(context, columns);
  if (absl::IsResourceExhausted(classes.status())) return std::nullopt;
  return classes;
}

}  // namespace binfleet::cuda
