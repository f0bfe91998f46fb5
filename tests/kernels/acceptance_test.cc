// Small fills with known answers, from $BINFLEET_SHARED_DIR/acceptance/cases.json.
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "core/numbering.h"
#include "core/resolve.h"
#include "nlohmann/json.hpp"
#include "tests/kernels/backend_test.h"

namespace binfleet {
namespace {

using Json = nlohmann::json;

// JSON has no NaN or infinity, so those are strings.
double Real(const Json& value) {
  return value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
}

Axis PlainAxis(const Json& json) {
  const std::string type = json["type"];
  if (type == "regular") return Axis::Regular("", json["bins"], json["start"], json["stop"]);
  if (type == "integer") return Axis::Integer("", json["start"], json["stop"]);
  if (type == "boolean") return Axis::Boolean("");
  if (type == "category_int") return Axis::IntCategory("", json["categories"]);
  if (type == "category_str") return Axis::StrCategory("", json["categories"]);
  Axis axis = Axis::Variable("", {});
  for (const Json& edge : json["edges"]) axis.edges.push_back(Real(edge));
  return axis;
}

Spec ParseSpec(const Json& test) {
  Spec spec;
  for (const Json& json : test["axes"]) {
    Axis& axis = spec.axes.emplace_back(PlainAxis(json));
    axis.underflow = json.value("underflow", true);
    axis.overflow = json.value("overflow", true);
    axis.circular = json.value("circular", false);
    axis.growth = json.value("growth", false);
    if (!json.contains("transform")) continue;
    if (json["transform"].is_object()) {
      axis.transform = Transform::kPow;
      axis.power = json["transform"]["pow"];
    } else {
      axis.transform = json["transform"] == "log" ? Transform::kLog : Transform::kSqrt;
    }
  }
  for (const Storage storage : kStorages) {
    if (test["storage"] == StorageName(storage)) spec.storage = storage;
  }
  return spec;
}

ColumnType ParseType(const std::string& dtype) {
  using enum ColumnType;
  // Columns have the host's byte order, so a big-endian case tests its values alone.
  const std::map<std::string, ColumnType> types = {
      {"float64", kFloat64}, {">f8", kFloat64},   {"float32", kFloat32}, {">f4", kFloat32},
      {"int64", kInt64},     {"int32", kInt32},   {"int16", kInt16},     {"int8", kInt8},
      {"uint64", kUint64},   {"uint32", kUint32}, {"uint16", kUint16},   {"uint8", kUint8},
      {"bool", kUint8}};
  return types.at(dtype);
}

// The histogram of one case.
class CaseHistogram {
 public:
  absl::Status Run(Backend& backend, const Json& test) {
    BF_ASSIGN_OR_RETURN(layout_, Layout::Create(ParseSpec(test)));
    BF_ASSIGN_OR_RETURN(store_, backend.NewStore(layout_));
    for (const size_t axis : layout_->growing_axes()) {
      labels_[axis] = Numbering<Label>(layout_->axes()[axis].labels);
    }
    for (const Json& fill : test["fills"]) BF_RETURN_IF_ERROR(FillFrom(fill));
    return absl::OkStatus();
  }

  void Check(const Json& expect) {
    for (size_t axis = 0; axis < layout_->axes().size(); ++axis) {
      const bool grows = labels_.contains(axis);
      EXPECT_EQ(grows ? labels_[axis].size() : layout_->axes()[axis].extent(),
                expect["shape_with_flow"][axis].get<size_t>());
      if (!grows) continue;
      Json labels = Json::array();
      for (const Label& label : labels_[axis].keys()) {
        std::visit([&](const auto& value) { labels.push_back(value); }, label);
      }
      EXPECT_EQ(labels.dump(), expect.at("categories")[axis].dump());
    }
    ASSERT_OK_AND_ASSIGN(std::vector<Word> words, ReadAll(store_->Gather(Tiles())));
    for (const Json& cell : expect["cells"]) {
      SCOPED_TRACE(cell.dump());
      Word* found = &words.at(CellOf(cell["index"]) * layout_->cell_words());
      CheckCell(Summarize(layout_->storage(), found), cell);
      std::fill_n(found, layout_->cell_words(), 0);
    }
    EXPECT_THAT(words, testing::Each(0)) << "cells that are not listed must be empty";
  }

 private:
  std::vector<uint64_t> Tiles() const {
    return FirstTiles(*layout_, blocks_.size() * layout_->cells_per_block());
  }

  Coordinate ParseColumn(const Json& json) {
    if (json.contains("scalar")) {
      const Json& value = json["scalar"];
      if (value.is_string()) return value.get<std::string>();
      return value.is_number_float() ? Column(value.get<double>()) : Column(value.get<int64_t>());
    }
    const Json& data = json["data"];
    if (json["dtype"] == "str") return data.get<std::vector<std::string>>();
    const ColumnType type = ParseType(json["dtype"]);
    char* bytes = arrays_.emplace_back(data.size() * SizeOf(type)).data();
    VisitType(type, [&]<typename T>(T value) {
      for (size_t i = 0; i < data.size(); ++i) {
        value = data[i].is_string() || data[i].is_boolean()
                    ? static_cast<T>(data[i].is_string() ? Real(data[i]) : data[i].get<bool>())
                    : data[i].get<T>();
        memcpy(bytes + i * sizeof(T), &value, sizeof(T));
      }
    });
    return Column(type, bytes, data.size());
  }

  absl::Status FillFrom(const Json& json) {
    Fill fill;
    for (const Json& column : json["values"]) fill.coordinates.push_back(ParseColumn(column));
    if (json.contains("weight")) fill.weight = ParseColumn(json["weight"]).values;
    if (json.contains("sample")) fill.sample = ParseColumn(json["sample"]).values;
    BF_ASSIGN_OR_RETURN(ResolvedFill resolved, ResolvedFill::Create(*layout_, fill));
    std::vector<uint64_t> numbers;
    for (const BlockLabels& block : resolved.blocks()) {
      numbers.push_back(blocks_.Number(block));
      for (size_t i = 0; i < block.size(); ++i)
        labels_[layout_->growing_axes()[i]].Number(block[i]);
    }
    resolved.Renumber(numbers);
    BF_RETURN_IF_ERROR(store_->Reserve(Tiles()));
    return store_->Fill(resolved.events());
  }

  uint64_t CellOf(const Json& index) {
    BlockLabels block;
    uint64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const size_t bin = index[axis];
      if (labels_.contains(axis)) {
        block.push_back(labels_[axis].keys().at(bin));
      } else {
        offset = offset * layout_->axes()[axis].extent() + bin;
      }
    }
    return blocks_.Find(block).value() * layout_->cells_per_block() + offset;
  }

  void CheckCell(const CellSummary& actual, const Json& cell) const {
    const double tolerance = IsMean(layout_->storage()) ? 1e-12 : 0;
    for (const auto& [key, value] :
         {std::pair("value", actual.value), std::pair("variance", actual.variance),
          std::pair("count", actual.sum_of_weights)}) {
      if (!cell.contains(key)) continue;
      const double expected = Real(cell[key]);
      const double error = std::isfinite(expected) ? tolerance * std::abs(expected) : 0;
      EXPECT_THAT(value, testing::NanSensitiveDoubleNear(expected, error)) << key;
    }
  }

  std::shared_ptr<const Layout> layout_;
  std::unique_ptr<CellStore> store_;
  Numbering<BlockLabels> blocks_;
  std::map<size_t, Numbering<Label>> labels_;  // Of the growing axes.
  std::vector<std::vector<char>> arrays_;
};

TEST_P(BackendTest, PassesTheAcceptanceCases) {
  const char* shared = std::getenv("BINFLEET_SHARED_DIR");
  if (shared == nullptr) GTEST_SKIP() << "BINFLEET_SHARED_DIR is not set";
  const Json tests = Json::parse(std::ifstream(std::string(shared) + "/acceptance/cases.json"));
  ASSERT_FALSE(tests.empty());
  for (const Json& test : tests) {
    SCOPED_TRACE(test["id"].dump());
    CaseHistogram histogram;
    const absl::Status status = histogram.Run(*backend_, test);
    if (test["expect"].contains("error")) {
      EXPECT_THAT(status, IsInvalid(test["expect"]["error"]));
    } else {
      EXPECT_OK(status);
      if (status.ok()) histogram.Check(test["expect"]);
    }
  }
}

}  // namespace
}  // namespace binfleet
