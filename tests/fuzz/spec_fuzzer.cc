// The input is a Spec message or, if it starts with '{', a histogram in UHI JSON. A spec that is
// taken must survive both formats, and put extreme values into cells that it has.
#include <limits>
#include <memory>

#include "client/formats/uhi/reader.h"
#include "client/formats/uhi/writer.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "nlohmann/json.hpp"
#include "proto/spec_codec.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/specs.h"

namespace binfleet {
namespace {

using Json = nlohmann::json;
using LayoutPtr = std::shared_ptr<const Layout>;

absl::StatusOr<LayoutPtr> ReadJson(absl::string_view input) {
  bool slow = false;
  const auto look = [&slow](int /*depth*/, Json::parse_event_t event, const Json& value) {
    slow = slow || (event == Json::parse_event_t::object_end && value.contains("transform") &&
                    value.contains("bins") && value["bins"] > kMostTransformedBins);
    return true;
  };
  const Json object = Json::parse(input.begin(), input.end(), look, /*allow_exceptions=*/false);
  if (object.is_discarded() || slow) return Invalid("not JSON, or too many bins");
  BF_ASSIGN_OR_RETURN(const Description description, ReadDescription("h", object));
  return description.histogram.layout;
}

absl::StatusOr<LayoutPtr> ReadMessage(absl::string_view input) {
  v1::Spec message;
  if (!message.ParseFromArray(input.data(), static_cast<int>(input.size()))) {
    return Invalid("not a Spec");
  }
  if (IsSlow(message)) return Invalid("too many bins");
  return LayoutFromProto(message);
}

Json ToUhi(const LayoutPtr& layout) {
  const std::vector<std::vector<Label>> booked_labels(layout->axes().size());
  return Describe({"book", {{"h", layout, Placement::kAuto, booked_labels}}, {{.key = {"task"}}}},
                  0);
}

void RequireSameBins(const Layout& layout, const Layout& copy) {
  Require(layout.storage() == copy.storage() && layout.axes().size() == copy.axes().size(),
          "a copy has the same storage and rank");
  for (size_t i = 0; i < layout.axes().size(); ++i) {
    Require(layout.axes()[i].BinsLike(copy.axes()[i]), "a copy has the same bins");
  }
}

void BinExtremes(const Layout& layout) {
  using Real = std::numeric_limits<double>;
  static Backend& backend = *cpu::OpenBackend({.threads = 1}).release();
  const std::vector<double> reals = {
      -Real::infinity(), -Real::max(),     -1, -0.0, Real::denorm_min(), 1.5, Real::max(),
      Real::infinity(),  Real::quiet_NaN()};
  const std::vector<int64_t> integers = {INT64_MIN, INT32_MIN, -1,        0,        1,
                                         2,         3,         INT32_MAX, INT64_MAX};
  Events events = {.rows = reals.size()};
  for (const size_t axis : layout.fixed_axes()) {
    events.coordinates.push_back(layout.axes()[axis].is_continuous() ? Column(reals) : integers);
  }
  std::vector<uint64_t> offsets(events.rows);
  Require(backend.Bin(layout, events, offsets));
  for (const uint64_t offset : offsets) {
    Require(offset == kDropped || offset < layout.cells_per_block(), "a value lands in a cell");
  }
}

}  // namespace

absl::Status Fuzz(absl::string_view input) {
  const bool json = !input.empty() && input[0] == '{';
  BF_ASSIGN_OR_RETURN(const LayoutPtr layout, json ? ReadJson(input) : ReadMessage(input));
  BinExtremes(*layout);
  RequireSameBins(*layout, *Require(LayoutFromProto(ToProto(layout->spec()))));
  RequireSameBins(*layout, *Require(ReadDescription("h", ToUhi(layout))).histogram.layout);
  return absl::OkStatus();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  return MutateMessage(v1::Spec(), data, size, max_size, seed);
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const Spec& spec : VariedSpecs()) {
    const LayoutPtr layout = Require(Layout::Create(spec));
    seeds.push_back(ToProto(spec).SerializeAsString());
    seeds.push_back(ToProto(layout->spec()).SerializeAsString());  // With its thresholds.
    seeds.push_back(ToUhi(layout).dump());
  }
  return seeds;
}

}  // namespace binfleet
