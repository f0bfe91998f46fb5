#ifndef BINFLEET_CORE_RESOLVE_H_
#define BINFLEET_CORE_RESOLVE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/batch.h"
#include "core/fill.h"
#include "core/layout.h"
#include "core/numbering.h"
#include "core/row_classes.h"

namespace binfleet {

// Copies a device array to host memory of its size.
using FetchColumn = std::function<absl::Status(const Column& column, void* host)>;

// What a fill with columns on a device needs of it. If one of the last two is absent or gives
// nullopt, the arrays are fetched, and the host does the work.
struct DeviceColumns {
  FetchColumn fetch = nullptr;
  // MagnitudeOfWeights.
  std::function<absl::StatusOr<std::optional<uint64_t>>(const Column& weight)> weigh = nullptr;
  std::function<absl::StatusOr<std::optional<RowClasses>>(std::span<const ClassColumn>)> classify =
      nullptr;
};

// A fill that has passed every check, in the form that backends take. Resolving changes nothing
// else, so a bad fill leaves no trace. It views the arrays of the fill.
class ResolvedFill {
 public:
  static absl::StatusOr<ResolvedFill> Create(const Layout& layout, const Fill& fill,
                                             const DeviceColumns& device = {});

  ResolvedFill(ResolvedFill&&) = default;
  ResolvedFill& operator=(ResolvedFill&&) = default;

  const Events& events() const { return events_; }

  // The blocks that the fill touches, in the order of first sight; none if it has no rows. Until
  // Renumber is called, a block's number is its position here.
  const std::vector<BlockLabels>& blocks() const { return blocks_; }

  // Gives blocks()[i] the number numbers[i]. Call it once at most.
  void Renumber(std::span<const uint64_t> numbers);

  // See MagnitudeOfWeights.
  uint64_t magnitude() const { return magnitude_; }

 private:
  class Resolver;

  ResolvedFill() = default;

  Events events_;
  std::vector<BlockLabels> blocks_;
  std::vector<uint64_t> bases_;
  std::vector<std::vector<Word>> arrays_;  // Columns that resolving made.
  std::shared_ptr<const void> classes_;    // Owns the groups, if they are on a device.
  uint64_t cells_per_block_ = 1;
  uint64_t magnitude_ = 0;
};

// Checks that the layout can number the fill's blocks beside those that are there.
absl::Status CheckRoomForBlocks(const Layout& layout, const Numbering<BlockLabels>& present,
                                const ResolvedFill& fill);

}  // namespace binfleet

#endif  // BINFLEET_CORE_RESOLVE_H_
