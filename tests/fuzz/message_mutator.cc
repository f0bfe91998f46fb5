#include "tests/fuzz/message_mutator.h"

#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <vector>

// libFuzzer's own mutations. Only libFuzzer calls this file, so other builds may lack them.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace binfleet {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t Below(size_t limit) { return random_() % limit; }

  // Changes, adds or removes one value somewhere in the message.
  void Change(Message& message) {
    const Reflection& access = *message.GetReflection();
    std::vector<const FieldDescriptor*> present;
    access.ListFields(message, &present);
    const int declared = message.GetDescriptor()->field_count();
    if (declared == 0) return;
    const FieldDescriptor* field =
        present.empty() || Below(6) == 0
            ? message.GetDescriptor()->field(static_cast<int>(Below(declared)))
            : present[Below(present.size())];
    const int count = field->is_repeated() ? access.FieldSize(message, field) : 0;
    if (Below(16) == 0) {
      return count > 0 ? access.RemoveLast(&message, field) : access.ClearField(&message, field);
    }
    const int index = count == 0 ? 0 : static_cast<int>(Below(count));
    const bool add = count == 0 || Below(6) == 0;

#define CHANGE(Type, change)                                                            \
  if (!field->is_repeated()) {                                                          \
    return access.Set##Type(&message, field, change(access.Get##Type(message, field))); \
  }                                                                                     \
  if (add)                                                                              \
    return access.Add##Type(&message, field,                                            \
                            change(decltype(access.Get##Type(message, field)){}));      \
  return access.SetRepeated##Type(&message, field, index,                               \
                                  change(access.GetRepeated##Type(message, field, index)))
    // clang-format off
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32: CHANGE(Int32, Number);
      case FieldDescriptor::CPPTYPE_INT64: CHANGE(Int64, Number);
      case FieldDescriptor::CPPTYPE_UINT32: CHANGE(UInt32, Number);
      case FieldDescriptor::CPPTYPE_UINT64: CHANGE(UInt64, Number);
      case FieldDescriptor::CPPTYPE_DOUBLE: CHANGE(Double, Number);
      case FieldDescriptor::CPPTYPE_FLOAT: CHANGE(Float, Number);
      case FieldDescriptor::CPPTYPE_ENUM: CHANGE(EnumValue, Number);
      case FieldDescriptor::CPPTYPE_BOOL: CHANGE(Bool, !);
      case FieldDescriptor::CPPTYPE_STRING: CHANGE(String, Bytes);
      case FieldDescriptor::CPPTYPE_MESSAGE: break;
    }
      // clang-format on
#undef CHANGE
    if (!field->is_repeated()) return Change(*access.MutableMessage(&message, field));
    if (!add) return Change(*access.MutableRepeatedMessage(&message, field, index));
    Message& added = *access.AddMessage(&message, field);
    if (count > 0) added.CopyFrom(access.GetRepeatedMessage(message, field, index));
    Change(added);
  }

 private:
  template <typename T>
  T Number(T value) {
    using Limits = std::numeric_limits<T>;
    const std::array<T, 7> extremes = {
        Limits::lowest(),   Limits::max(),       Limits::max() / 2, Limits::denorm_min(),
        Limits::infinity(), Limits::quiet_NaN(), static_cast<T>(-1)};
    const size_t choice = Below(3);
    if (choice == 0) return extremes[Below(extremes.size())];
    if (choice == 1) return static_cast<T>(Below(12));
    LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(&value), sizeof(T), sizeof(T));
    return value;
  }

  // Bytes often hold numbers of 64 bits.
  std::string Bytes(std::string bytes) {
    const size_t size = bytes.size();
    if (size >= 8 && Below(2) == 0) {
      char* word = &bytes[Below(size / 8) * 8];
      const double real = Number(1.0);
      const int64_t integer = Number(int64_t{1});
      std::memcpy(word, Below(2) == 0 ? static_cast<const void*>(&real) : &integer, 8);
      return bytes;
    }
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    return bytes;
  }

  std::minstd_rand random_;
};

}  // namespace

size_t MutateMessage(const Message& prototype, uint8_t* data, size_t size, size_t max_size,
                     unsigned seed) {
  const std::unique_ptr<Message> message(prototype.New());
  Mutator mutator(seed);
  if (mutator.Below(8) != 0 && message->ParseFromArray(data, static_cast<int>(size))) {
    mutator.Change(*message);
    if (message->SerializeToArray(data, static_cast<int>(max_size))) return message->ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // namespace binfleet
