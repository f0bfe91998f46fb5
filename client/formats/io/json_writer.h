#ifndef BINFLEET_CLIENT_FORMATS_IO_JSON_WRITER_H_
#define BINFLEET_CLIENT_FORMATS_IO_JSON_WRITER_H_

#include <concepts>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "client/formats/io/file.h"

namespace binfleet {

// Streams JSON of any size, which a library that builds a document first cannot. Numbers that are
// not finite are spelled as Python's json module spells them, like those in UHI's own files.
class JsonWriter {
 public:
  explicit JsonWriter(ByteSink sink) : sink_(std::move(sink)) {}

  void BeginObject() { Open("{"); }
  void EndObject() { Close("}"); }
  void BeginArray() { Open("["); }
  void EndArray() { Close("]"); }
  JsonWriter& Key(absl::string_view key);

  // A string in pieces, none of which may end inside a character.
  void BeginString() { Open("\""); }
  void AppendString(absl::string_view text);
  void EndString() { Close("\""); }

  void Value(absl::string_view text);
  void Value(double number);
  template <std::integral T>
  void Value(T number) {
    if constexpr (std::same_as<T, bool>) {
      Token(number ? "true" : "false");
    } else {
      Token(absl::AlphaNum(number).Piece());
    }
  }
  template <typename... Types>
  void Value(const std::variant<Types...>& choice) {
    std::visit([this](const auto& value) { this->Value(value); }, choice);
  }

  // The sink's first error. Nothing is written after it.
  const absl::Status& status() const { return status_; }
  absl::Status Flush();

 private:
  void Token(absl::string_view text);
  void Open(absl::string_view bracket);
  void Close(absl::string_view bracket);

  ByteSink sink_;
  std::string buffer_;
  absl::Status status_;
  bool needs_comma_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_JSON_WRITER_H_
