#include "client/formats/io/json_writer.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_format.h"

namespace binfleet {
namespace {

constexpr size_t kFlushBytes = size_t{64} << 10;

}  // namespace

JsonWriter& JsonWriter::Key(absl::string_view key) {
  Value(key);
  buffer_ += ':';
  needs_comma_ = false;
  return *this;
}

void JsonWriter::AppendString(absl::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // JSON allows U+007F to U+009F as they are, but a terminal would obey them.
    if (byte == 0xc2 && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xa0) {
      absl::StrAppendFormat(&buffer_, "\\u%04x", static_cast<unsigned char>(text[++i]));
    } else if (byte < 0x20 || byte == 0x7f) {
      absl::StrAppendFormat(&buffer_, "\\u%04x", byte);
    } else {
      if (byte == '"' || byte == '\\') buffer_ += '\\';
      buffer_ += text[i];
    }
  }
  if (buffer_.size() >= kFlushBytes) Flush().IgnoreError();
}

void JsonWriter::Value(absl::string_view text) {
  BeginString();
  AppendString(text);
  EndString();
}

void JsonWriter::Value(double number) {
  if (std::isnan(number)) return Token("NaN");
  if (std::isinf(number)) return Token(number > 0 ? "Infinity" : "-Infinity");
  std::array<char, 32> digits;
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  const absl::string_view text(digits.data(), end - digits.data());
  Token(text);
  // Readers choose between integers and floats by the spelling.
  if (text.find_first_of(".e") == absl::string_view::npos) buffer_ += ".0";
}

absl::Status JsonWriter::Flush() {
  if (status_.ok()) status_ = sink_(buffer_);
  buffer_.clear();
  return status_;
}

void JsonWriter::Token(absl::string_view text) {
  if (buffer_.size() >= kFlushBytes) Flush().IgnoreError();
  if (needs_comma_) buffer_ += ',';
  buffer_.append(text.data(), text.size());
  needs_comma_ = true;
}

void JsonWriter::Open(absl::string_view bracket) {
  Token(bracket);
  needs_comma_ = false;
}

void JsonWriter::Close(absl::string_view bracket) {
  buffer_.append(bracket.data(), bracket.size());
  needs_comma_ = true;
}

}  // namespace binfleet
