#include "server/storage/frame.h"

#include <xxhash.h>

#include <cstring>

#include "core/check.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr std::string_view kFormatVersion = "1";

struct Header {
  uint64_t size;
  uint64_t checksum;

  static Header Of(std::string_view bytes) {
    return {bytes.size(), XXH3_64bits(bytes.data(), bytes.size())};
  }
  std::span<char> bytes() { return {reinterpret_cast<char*>(this), sizeof(Header)}; }
};

std::string FormatPrefix(std::string_view kind) { return "binfleet " + std::string(kind) + " "; }

}  // namespace

std::string FrameHeader(std::string_view bytes) {
  Header header = Header::Of(bytes);
  return {header.bytes().data(), sizeof(Header)};
}

void AppendFrame(const google::protobuf::MessageLite& message, std::string& out) {
  const size_t start = out.size();
  out.resize(start + sizeof(Header));
  BF_CHECK(message.AppendToString(&out));  // It fails only past 2 GiB.
  const Header header = Header::Of(std::string_view(out).substr(start + sizeof(Header)));
  std::memcpy(&out[start], &header, sizeof(Header));
}

std::string FormatFrame(std::string_view kind) {
  const std::string text = FormatPrefix(kind).append(kFormatVersion);
  return FrameHeader(text) + text;
}

std::optional<std::string_view> TakeFrame(std::string_view& bytes) {
  Header header = {};
  if (bytes.size() < sizeof(Header)) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof(Header));
  const std::string_view frame = bytes.substr(sizeof(Header), header.size);
  if (frame.size() != header.size || Header::Of(frame).checksum != header.checksum) {
    return std::nullopt;
  }
  bytes.remove_prefix(sizeof(Header) + frame.size());
  return frame;
}

absl::Status FrameReader::Damaged() const {
  return absl::DataLossError(absl::StrCat(file_.path(), " is damaged at byte ", frame_));
}

absl::Status FrameReader::ReadFormat(std::string_view kind) {
  std::string text;
  BF_RETURN_IF_ERROR(Read(text));
  const std::string prefix = FormatPrefix(kind);
  if (!text.starts_with(prefix)) return Damaged();
  if (text.substr(prefix.size()) == kFormatVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(file_.path(), " has the format '", text,
                                                    "', which needs a newer release of binfleet"));
}

absl::Status FrameReader::Read(std::string& bytes) {
  frame_ = offset_;
  Header header = {};
  if (done() || end_ - offset_ < sizeof(Header)) return Damaged();
  BF_RETURN_IF_ERROR(file_.Read(offset_, header.bytes()).status());
  if (header.size > end_ - offset_ - sizeof(Header)) return Damaged();
  bytes.resize(header.size);
  BF_ASSIGN_OR_RETURN(const size_t size, file_.Read(offset_ + sizeof(Header), bytes));
  if (size != header.size || Header::Of(bytes).checksum != header.checksum) return Damaged();
  offset_ += sizeof(Header) + size;
  return absl::OkStatus();
}

absl::Status FrameReader::Read(google::protobuf::MessageLite& message) {
  std::string bytes;
  BF_RETURN_IF_ERROR(Read(bytes));
  return message.ParseFromString(bytes) ? absl::OkStatus() : Damaged();
}

absl::StatusOr<std::unique_ptr<File>> OpenWritten(Directory& directory, const std::string& name) {
  auto file = directory.Open(name, Directory::Mode::kExisting);
  if (!absl::IsNotFound(file.status())) return file;
  return absl::DataLossError(absl::StrCat(directory.PathOf(name), " is missing"));
}

absl::Status ReadFile(Directory& directory, const std::string& name, std::string_view kind,
                      google::protobuf::MessageLite& message) {
  BF_ASSIGN_OR_RETURN(const auto file, directory.Open(name, Directory::Mode::kExisting));
  BF_ASSIGN_OR_RETURN(const uint64_t size, file->Size());
  FrameReader frames(*file, 0, size);
  BF_RETURN_IF_ERROR(frames.ReadFormat(kind));
  return frames.Read(message);
}

}  // namespace binfleet
