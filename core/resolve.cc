#include "core/resolve.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "core/growing_bins.h"
#include "core/key_codes.h"
#include "core/limits.h"
#include "core/numbering.h"
#include "core/range_codes.h"
#include "core/reproducible.h"
#include "core/status.h"

namespace binfleet {
namespace {

// The number of values, or nothing for a scalar.
std::optional<size_t> LengthOf(const Coordinate& coordinate) {
  if (coordinate.values.is_array()) return coordinate.values.size;
  if (coordinate.values.scalar || !coordinate.strings) return std::nullopt;
  return coordinate.strings->size();
}

// An axis that a row's weights are spread along, which is one dimension of them.
struct SpreadAxis {
  // The position along this dimension of a row's weight k.
  size_t IndexOf(size_t k) const { return k / stride % size; }

  size_t axis = 0;
  size_t size = 0;
  size_t stride = 1;
  CodedLabels coded;  // If the axis grows.
};

absl::Status TooManyBlocks(uint64_t limit) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the fill has more label combinations than the limit of ", limit));
}

}  // namespace

class ResolvedFill::Resolver {
 public:
  Resolver(const Layout& layout, const Fill& fill, const DeviceColumns& device, ResolvedFill& out)
      : layout_(layout), fill_(fill), device_(device), out_(out), events_(out.events_) {}

  absl::Status Resolve() {
    BF_RETURN_IF_ERROR(MatchAxes());
    BF_RETURN_IF_ERROR(CountRows());
    for (size_t axis = 0; axis < by_axis_.size(); ++axis) BF_RETURN_IF_ERROR(CheckType(axis));
    BF_RETURN_IF_ERROR(TakeWeights());
    if (events_.rows == 0 || events_.width == 0) {
      events_ = {};
      events_.coordinates.resize(layout_.fixed_axes().size());
      return absl::OkStatus();
    }
    BF_RETURN_IF_ERROR(TakeFixedAxes());
    BF_RETURN_IF_ERROR(ClassifyOnDevice());
    BF_RETURN_IF_ERROR(GroupRows());
    BF_RETURN_IF_ERROR(MakeBases());
    if (classes_ && events_.group.present()) GroupByClass();
    return absl::OkStatus();
  }

 private:
  // A fill of a few rows should allocate little, so the usual sizes are inline.
  using Groups = absl::InlinedVector<BlockLabels, 1>;
  using ByWeight = absl::InlinedVector<uint64_t, 1>;  // A number for each of a row's weights.

  absl::Status MatchAxes() {
    const size_t rank = layout_.axes().size();
    by_axis_.assign(rank, nullptr);
    for (size_t i = 0; i < fill_.coordinates.size(); ++i) {
      const Coordinate& coordinate = fill_.coordinates[i];
      size_t axis = i;
      if (!coordinate.axis.empty()) {
        BF_ASSIGN_OR_RETURN(axis, layout_.FindAxis(coordinate.axis));
      }
      if (axis >= rank) return Invalid(fill_.coordinates.size(), " columns for ", rank, " axes");
      if (by_axis_[axis] != nullptr) return Invalid(layout_.DescribeAxis(axis), " is given twice");
      if (coordinate.each) spreads_.push_back({.axis = axis});
      by_axis_[axis] = &coordinate;
    }
    for (size_t axis = 0; axis < rank; ++axis) {
      if (by_axis_[axis] == nullptr || (!HasValues(axis) && !by_axis_[axis]->each)) {
        return Invalid("no values for ", layout_.DescribeAxis(axis));
      }
    }
    return absl::OkStatus();
  }

  bool HasValues(size_t axis) const {
    return by_axis_[axis]->values.present() || by_axis_[axis]->strings.has_value();
  }

  absl::Status CountWeightsPerRow() {
    if (spreads_.empty()) return absl::OkStatus();
    double width = 1;  // It cannot wrap round.
    for (SpreadAxis& spread : spreads_) {
      const Axis& axis = layout_.axes()[spread.axis];
      if (HasValues(spread.axis)) {
        spread.size = LengthOf(*by_axis_[spread.axis]).value_or(1);
      } else if (axis.growth) {
        return Invalid(layout_.DescribeAxis(spread.axis), " grows, so each() needs labels");
      } else {
        spread.size = axis.size();
      }
      width *= static_cast<double>(spread.size);
    }
    if (!fill_.weight.is_array()) {
      return Invalid("each() needs a weight matrix of shape (rows, ", RowShape(), ")");
    }
    if (width > kMaxListedBins) {
      return Invalid("each() calls for weights of shape (rows, ", RowShape(), "); the limit is ",
                     kMaxListedBins, " weights a row");
    }
    for (auto spread = spreads_.rbegin(); spread != spreads_.rend(); ++spread) {
      spread->stride = std::exchange(events_.width, events_.width * spread->size);
    }
    return absl::OkStatus();
  }

  std::string RowShape() const {
    return absl::StrJoin(spreads_, ", ", [](std::string* out, const SpreadAxis& spread) {
      absl::StrAppend(out, spread.size);
    });
  }

  SpreadAxis& SpreadOf(size_t axis) {
    return *std::ranges::find(spreads_, axis, &SpreadAxis::axis);
  }

  absl::Status CountRows() {
    BF_RETURN_IF_ERROR(CountWeightsPerRow());
    std::optional<size_t> rows;
    for (size_t axis = 0; axis < by_axis_.size(); ++axis) {
      const std::optional<size_t> length = LengthOf(*by_axis_[axis]);
      if (!length || by_axis_[axis]->each) continue;
      if (rows && length != rows) return WrongLength(layout_.DescribeAxis(axis), *length, *rows);
      rows = length;
    }
    if (fill_.sample.is_array()) {
      if (rows && fill_.sample.size != rows) return WrongLength("sample", fill_.sample.size, *rows);
      rows = fill_.sample.size;
    }
    if (fill_.weight.is_array()) {
      if (!rows) rows = fill_.weight.size / std::max<size_t>(events_.width, 1);
      if (fill_.weight.size != *rows * events_.width) {
        if (spreads_.empty()) return WrongLength("weight", fill_.weight.size, *rows);
        return Invalid("weight has length ", fill_.weight.size,
                       ", but the other columns call for the shape (", *rows, ", ", RowShape(),
                       ")");
      }
    }
    events_.rows = rows.value_or(1);
    return absl::OkStatus();
  }

  static absl::Status WrongLength(const std::string& what, size_t length, size_t expected) {
    return Invalid(what, " has length ", length, ", but the other columns call for ", expected);
  }

  absl::Status CheckType(size_t position) const {
    const Axis& axis = layout_.axes()[position];
    const Coordinate& coordinate = *by_axis_[position];
    // The type of an empty array does not matter.
    if (!HasValues(position) || LengthOf(coordinate) == 0) return absl::OkStatus();
    const char* wanted = nullptr;
    if (axis.kind == AxisKind::kStrCategory) {
      if (!coordinate.strings) wanted = "strings, not numbers";
      if (coordinate.strings && coordinate.values.is_float()) wanted = "integer dictionary codes";
    } else if (coordinate.strings) {
      wanted = axis.is_continuous() ? "numbers, not strings" : "integers, not strings";
    } else if (coordinate.values.is_float() && !axis.is_continuous()) {
      wanted = "integers, not floats";
    }
    return wanted == nullptr ? absl::OkStatus()
                             : Invalid(layout_.DescribeAxis(position), " takes ", wanted);
  }

  absl::Status TakeWeights() {
    BF_RETURN_IF_ERROR(CheckSample(layout_.storage(), fill_.sample));
    events_.weight = fill_.weight;
    events_.sample = fill_.sample;
    events_.owner = fill_.owner;
    if (layout_.storage() == Storage::kInt64 || IsFixed(layout_.storage())) {
      BF_ASSIGN_OR_RETURN(out_.magnitude_, Magnitude());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Magnitude() {
    if (fill_.weight.on_device && device_.weigh) {
      BF_ASSIGN_OR_RETURN(const std::optional<uint64_t> magnitude, device_.weigh(fill_.weight));
      if (magnitude) return *magnitude;
    }
    BF_ASSIGN_OR_RETURN(const Column weight, OnHost(fill_.weight));
    return MagnitudeOfWeights(layout_.spec(), weight, events_.rows * events_.width);
  }

  absl::Status TakeFixedAxes() {
    spread_offsets_.assign(events_.width, 0);
    events_.coordinates.reserve(layout_.fixed_axes().size());
    for (size_t i = 0; i < layout_.fixed_axes().size(); ++i) {
      const size_t axis = layout_.fixed_axes()[i];
      Column column = by_axis_[axis]->values;
      if (by_axis_[axis]->strings) {
        BF_ASSIGN_OR_RETURN(column, LabelIndices(axis));
      }
      if (by_axis_[axis]->each) {
        BF_RETURN_IF_ERROR(Spread(SpreadOf(axis), layout_.binners()[i], std::exchange(column, {})));
      }
      events_.coordinates.push_back(column);
    }
    return absl::OkStatus();
  }

  absl::Status Spread(const SpreadAxis& spread, const Binner& binner, const Column& labels) {
    BF_ASSIGN_OR_RETURN(const Column values, OnHost(labels));
    for (size_t k = 0; k < events_.width; ++k) {
      const size_t i = spread.IndexOf(k);
      const uint64_t bin =
          values.present() ? binner.Bin(values, i) : binner.BinOfIndex(static_cast<int64_t>(i));
      uint64_t& offset = spread_offsets_[k];
      offset = bin == kDropped || offset == kDropped ? kDropped : offset + bin * binner.stride;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Column> LabelIndices(size_t axis) {
    if (HasOneLabel(axis)) {
      BF_ASSIGN_OR_RETURN(const Label label, OneLabel(axis));
      return Column(static_cast<uint32_t>(layout_.LabelIndex(axis, std::get<std::string>(label))));
    }
    BF_ASSIGN_OR_RETURN(CodedLabels coded, EncodeLabels(axis));
    std::vector<uint32_t> indices;
    for (const Label& label : coded.labels) {
      indices.push_back(layout_.LabelIndex(axis, std::get<std::string>(label)));
    }
    for (uint32_t& code : coded.codes) code = indices[code];
    return Keep(coded.codes);
  }

  // Whether a scalar gives its label to all rows, which then need no codes.
  bool HasOneLabel(size_t axis) const {
    return by_axis_[axis]->values.scalar && !layout_.axes()[axis].grows_range();
  }

  absl::StatusOr<Label> OneLabel(size_t axis) const {
    absl::StatusOr<Label> label = LabelOf(axis, by_axis_[axis]->values.At<int64_t>(0));
    if (label.ok()) BF_RETURN_IF_ERROR(CheckLabel(axis, *label));
    return label;
  }

  absl::Status CheckLabel(size_t axis, const Label& label) const {
    if (!by_axis_[axis]->strings || !layout_.axes()[axis].growth) return absl::OkStatus();
    return CheckText("a label", std::get<std::string>(label));
  }

  absl::StatusOr<CodedLabels> EncodeLabels(size_t axis) {
    const Coordinate& coordinate = *by_axis_[axis];
    BF_ASSIGN_OR_RETURN(const Column values, OnHost(coordinate.values));
    if (layout_.axes()[axis].grows_range()) {
      absl::StatusOr<CodedLabels> binned = CodeRange(layout_.axes()[axis], values);
      BF_RETURN_IF_ERROR(Annotate(binned.status(), layout_.DescribeAxis(axis)));
      return binned;
    }
    CodedLabels coded;
    coded.codes.resize(LengthOf(coordinate).value_or(1));
    Numbering<Label> labels;
    absl::flat_hash_map<int64_t, uint32_t> codes;
    for (size_t row = 0; row < coded.codes.size(); ++row) {
      const int64_t key = values.present() ? values.At<int64_t>(row) : static_cast<int64_t>(row);
      const auto [entry, added] = codes.try_emplace(key);
      if (added) {
        BF_ASSIGN_OR_RETURN(const Label label, LabelOf(axis, key));
        entry->second = labels.Number(label);
        if (labels.size() > kMaxBlocks) return TooManyBlocks(kMaxBlocks);
      }
      coded.codes[row] = entry->second;
    }
    coded.labels = labels.keys();
    for (const Label& label : coded.labels) BF_RETURN_IF_ERROR(CheckLabel(axis, label));
    return coded;
  }

  absl::StatusOr<Label> LabelOf(size_t axis, int64_t key) const {
    const Coordinate& coordinate = *by_axis_[axis];
    if (coordinate.strings) {
      if (key >= 0 && key < std::ssize(*coordinate.strings)) return (*coordinate.strings)[key];
      return Invalid(layout_.DescribeAxis(axis), ": code ", key, " is outside its dictionary of ",
                     coordinate.strings->size(), " labels");
    }
    if (key >= 0 || coordinate.values.type != ColumnType::kUint64) return key;
    return Invalid(layout_.DescribeAxis(axis), ": label ", static_cast<uint64_t>(key),
                   " does not fit in a signed 64-bit integer");
  }

  // If the device has all arrays of growing axes, replaces them by a row of each class.
  absl::Status ClassifyOnDevice() {
    if (!device_.classify) return absl::OkStatus();
    std::vector<size_t> axes;
    std::vector<ClassColumn> columns;
    for (const size_t axis : layout_.growing_axes()) {
      const Coordinate& coordinate = *by_axis_[axis];
      if (coordinate.each || !LengthOf(coordinate)) continue;
      if (!coordinate.values.on_device) return absl::OkStatus();
      const Axis& described = layout_.axes()[axis];
      axes.push_back(axis);
      columns.push_back(
          {coordinate.values, described.is_continuous() ? BookedBinsOf(described) : BookedBins()});
    }
    if (columns.empty()) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(classes_, device_.classify(columns));
    if (!classes_) return absl::OkStatus();
    examples_.reserve(axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      Coordinate& example = examples_.emplace_back(*by_axis_[axes[i]]);
      example.values = {WidestType(example.values), classes_->examples[i].data(),
                        classes_->order.size()};
      by_axis_[axes[i]] = &example;
    }
    return absl::OkStatus();
  }

  // Gives each class the bases of its example's group.
  void GroupByClass() {
    const size_t width = events_.width;
    std::vector<uint64_t> bases(classes_->order.size() * width);
    for (size_t i = 0; i < classes_->order.size(); ++i) {
      std::copy_n(&out_.bases_[events_.group.At<size_t>(i) * width], width,
                  &bases[classes_->order[i] * width]);
    }
    events_.bases = out_.bases_ = std::move(bases);
    events_.group = classes_->of_rows;
    out_.classes_ = std::move(classes_->owner);
  }

  // Splits the rows into groups that agree on every growing axis, one axis after another.
  absl::Status GroupRows() {
    groups_.emplace_back().reserve(layout_.growing_axes().size());
    std::vector<uint32_t> group_of_row;
    for (const size_t axis : layout_.growing_axes()) {
      if (HasOneLabel(axis) && !by_axis_[axis]->each) {
        BF_ASSIGN_OR_RETURN(Label label, OneLabel(axis));
        BF_RETURN_IF_ERROR(LabelAllGroups(std::move(label)));
        continue;
      }
      BF_ASSIGN_OR_RETURN(CodedLabels coded, EncodeLabels(axis));
      if (by_axis_[axis]->each || coded.labels.size() == 1) {
        BF_RETURN_IF_ERROR(LabelAllGroups(coded.labels[0]));
        if (by_axis_[axis]->each) SpreadOf(axis).coded = std::move(coded);
      } else {
        BF_RETURN_IF_ERROR(SplitGroups(coded, group_of_row));
      }
    }
    if (groups_.size() > 1) events_.group = Keep(group_of_row);
    return absl::OkStatus();
  }

  absl::Status LabelAllGroups(Label label) {
    uint64_t bytes = 0;
    for (size_t i = 0; i + 1 < groups_.size(); ++i) {
      groups_[i].push_back(label);
      BF_RETURN_IF_ERROR(CheckLabelBytes(bytes += Footprint(groups_[i])));
    }
    groups_.back().push_back(std::move(label));
    return CheckLabelBytes(bytes + Footprint(groups_.back()));
  }

  absl::Status SplitGroups(CodedLabels& coded, std::vector<uint32_t>& group_of_row) {
    Groups split;
    uint64_t bytes = 0;
    const uint64_t labels = coded.labels.size();
    const auto pair_of = [&](size_t row) { return group_of_row[row] * labels + coded.codes[row]; };
    const auto add_group = [&](uint64_t pair) {
      if (split.size() == layout_.max_blocks()) return TooManyBlocks(layout_.max_blocks());
      split.push_back(groups_[pair / labels]);
      split.back().push_back(coded.labels[pair % labels]);
      return CheckLabelBytes(bytes += Footprint(split.back()));
    };
    if (groups_.size() > 1) {
      BF_RETURN_IF_ERROR(CodeKeys(groups_.size() * labels, pair_of, add_group, group_of_row));
    } else {  // The codes are in the order of first sight already.
      for (uint64_t code = 0; code < labels; ++code) BF_RETURN_IF_ERROR(add_group(code));
      group_of_row = std::move(coded.codes);
    }
    groups_ = std::move(split);
    return absl::OkStatus();
  }

  // A group has a block for each combination of the distinct labels that weights are spread over.
  absl::Status MakeBases() {
    std::vector<SpreadAxis> growing;
    for (SpreadAxis& spread : spreads_) {
      if (layout_.axes()[spread.axis].growth) growing.push_back(std::move(spread));
    }
    size_t blocks_per_group = 1;
    ByWeight blocks(events_.width);  // Within its group.
    for (const SpreadAxis& spread : growing) {
      blocks_per_group *= spread.coded.labels.size();
      for (size_t k = 0; k < events_.width; ++k) {
        blocks[k] = blocks[k] * spread.coded.labels.size() + spread.coded.codes[spread.IndexOf(k)];
      }
    }
    if (groups_.size() * blocks_per_group > layout_.max_blocks()) {
      return TooManyBlocks(layout_.max_blocks());
    }
    const bool has_range = std::ranges::any_of(layout_.axes(), &Axis::grows_range);
    uint64_t bytes = 0;
    for (BlockLabels& group : groups_) {
      for (size_t k = 0; k < events_.width; ++k) {
        const uint64_t block = out_.blocks_.size() + blocks[k];
        const uint64_t offset = spread_offsets_[k];
        out_.bases_.push_back(offset == kDropped ? kDropped
                                                 : block * layout_.cells_per_block() + offset);
      }
      for (size_t block = 0; block < blocks_per_group; ++block) {
        SetSpreadLabels(growing, block, group);
        BF_RETURN_IF_ERROR(CheckLabelBytes(bytes += Footprint(group)));
        if (has_range) BF_RETURN_IF_ERROR(CheckReach(layout_.spec(), group));
        out_.blocks_.push_back(block + 1 == blocks_per_group ? std::exchange(group, {}) : group);
      }
    }
    events_.bases = out_.bases_;
    return absl::OkStatus();
  }

  void SetSpreadLabels(std::span<const SpreadAxis> spreads, size_t block,
                       BlockLabels& group) const {
    const std::vector<size_t>& growing = layout_.growing_axes();
    for (auto spread = spreads.rbegin(); spread != spreads.rend(); ++spread) {
      const std::vector<Label>& labels = spread->coded.labels;
      group[std::ranges::find(growing, spread->axis) - growing.begin()] =
          labels[block % labels.size()];
      block /= labels.size();
    }
  }

  void* Allocate(size_t bytes) {
    return out_.arrays_.emplace_back((bytes + sizeof(Word) - 1) / sizeof(Word)).data();
  }

  Column Keep(const std::vector<uint32_t>& values) {
    auto* kept = static_cast<uint32_t*>(Allocate(values.size() * sizeof(uint32_t)));
    memcpy(kept, values.data(), values.size() * sizeof(uint32_t));
    return std::span(kept, values.size());
  }

  absl::StatusOr<Column> OnHost(const Column& column) {
    if (!column.on_device) return column;
    if (!device_.fetch) return Invalid("a column is on a GPU, but the fill has no device");
    void* host = Allocate(column.bytes());
    BF_RETURN_IF_ERROR(device_.fetch(column, host));
    return Column(column.type, host, column.size);
  }

  const Layout& layout_;
  const Fill& fill_;
  const DeviceColumns& device_;
  ResolvedFill& out_;
  Events& events_;

  absl::InlinedVector<const Coordinate*, 8> by_axis_;
  std::vector<SpreadAxis> spreads_;  // In the order of the fill's coordinates.
  ByWeight spread_offsets_;          // Within a block.
  Groups groups_;
  std::optional<RowClasses> classes_;
  std::vector<Coordinate> examples_;
};

absl::StatusOr<ResolvedFill> ResolvedFill::Create(const Layout& layout, const Fill& fill,
                                                  const DeviceColumns& device) {
  ResolvedFill resolved;
  resolved.cells_per_block_ = layout.cells_per_block();
  BF_RETURN_IF_ERROR(Resolver(layout, fill, device, resolved).Resolve());
  return resolved;
}

absl::Status CheckRoomForBlocks(const Layout& layout, const Numbering<BlockLabels>& present,
                                const ResolvedFill& fill) {
  if (present.size() + fill.blocks().size() <= layout.max_blocks()) return absl::OkStatus();
  const auto is_new = [&present](const BlockLabels& labels) { return !present.Find(labels); };
  const uint64_t blocks = present.size() + std::ranges::count_if(fill.blocks(), is_new);
  return blocks <= layout.max_blocks() ? absl::OkStatus() : TooManyBlocks(layout.max_blocks());
}

void ResolvedFill::Renumber(std::span<const uint64_t> numbers) {
  for (uint64_t& base : bases_) {
    if (base == kDropped) continue;
    base = numbers[base / cells_per_block_] * cells_per_block_ + base % cells_per_block_;
  }
}

}  // namespace binfleet
