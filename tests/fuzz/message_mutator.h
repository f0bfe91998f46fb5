#ifndef BINFLEET_TESTS_FUZZ_MESSAGE_MUTATOR_H_
#define BINFLEET_TESTS_FUZZ_MESSAGE_MUTATOR_H_

#include <cstddef>
#include <cstdint>

#include "google/protobuf/message.h"

namespace binfleet {

// The body of LLVMFuzzerCustomMutator for an input that is a message like `prototype`. It mostly
// changes fields, since a change to the bytes seldom leaves the nested lengths right.
size_t MutateMessage(const google::protobuf::Message& prototype, uint8_t* data, size_t size,
                     size_t max_size, unsigned seed);

}  // namespace binfleet

#endif  // BINFLEET_TESTS_FUZZ_MESSAGE_MUTATOR_H_
