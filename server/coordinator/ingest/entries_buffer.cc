#include "server/coordinator/ingest/entries_buffer.h"

#include <algorithm>
#include <utility>

#include "google/protobuf/io/coded_stream.h"
#include "server/protocol/messages.h"

namespace binfleet {
namespace {

// Pieces double up to this size.
constexpr size_t kPieceBytes = size_t{64} << 10;

// Starts a message that has only a field of `size` bytes. `path` leads from there outwards.
std::string NestedHeader(std::initializer_list<int> path, size_t size) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::string header;
  for (const int field : path) {
    std::array<uint8_t, 16> bytes{};
    uint8_t* end = CodedOutputStream::WriteTagToArray(field << 3 | kLengthDelimited, bytes.data());
    end = CodedOutputStream::WriteVarint64ToArray(header.size() + size, end);
    header.insert(header.begin(), bytes.data(), end);
  }
  return header;
}

std::string HeaderOfData(EntriesBuffer::Field field, size_t size) {
  using worker_pb::Entries;
  constexpr int kData = v1::Array::kDataFieldNumber;
  constexpr int kEntries = worker_pb::Change::kEntriesFieldNumber;
  if (field == EntriesBuffer::kCells) {
    return NestedHeader({kData, Entries::kCellsFieldNumber, kEntries}, size);
  }
  const int column =
      field == EntriesBuffer::kWeight ? Entries::kWeightFieldNumber : Entries::kSampleFieldNumber;
  return NestedHeader({kData, v1::Column::kArrayFieldNumber, column, kEntries}, size);
}

}  // namespace

void* EntriesBuffer::Extend(Field field, size_t bytes) {
  Array& array = arrays_[field];
  if (array.pieces.empty() || array.room < bytes) {
    array.room = std::max(bytes, std::min(array.size, kPieceBytes));
    // NOLINTNEXTLINE(*-avoid-c-arrays)
    array.pieces.push_back({std::make_unique_for_overwrite<char[]>(array.room)});
    memory_bytes_ += array.room;
  }
  array.room -= bytes;
  array.size += bytes;
  bytes_ += bytes;
  Piece& last = array.pieces.back();
  return last.data.get() + std::exchange(last.size, last.size + bytes);
}

// Protobuf merges messages that follow each other, so each array's data comes as one more.
Packet EntriesBuffer::Take(const std::string& head) {
  constexpr size_t kHeaderBytes = 64;
  std::string change;
  change.reserve(head.size() + kHeaderBytes + bytes_);
  change += head;
  for (const Field field : {kCells, kWeight, kSample}) {
    const Array array = std::exchange(arrays_[field], {});
    if (array.size > 0) change += HeaderOfData(field, array.size);
    for (const Piece& piece : array.pieces) change.append(piece.data.get(), piece.size);
  }
  bytes_ = memory_bytes_ = 0;
  return std::make_shared<const std::string>(std::move(change));
}

}  // namespace binfleet
