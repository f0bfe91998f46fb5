#ifndef BINFLEET_CORE_BOOK_REF_H_
#define BINFLEET_CORE_BOOK_REF_H_

#include <cstdint>
#include <string>

namespace binfleet {

// Names a book. With an id and a generation it names one life of the book, and goes stale when the
// book is reset or deleted; with zeros it names whatever is there.
struct BookRef {
  std::string name;
  uint64_t id = 0;
  uint64_t generation = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_BOOK_REF_H_
