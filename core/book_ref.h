#ifndef BINFLEET_CORE_BOOK_REF_H_
#define BINFLEET_CORE_BOOK_REF_H_

#include <cstdint>
#include <string>

namespace binfleet {

// Names a book. With an id and a generation, the reference goes stale when the book is reset or
// deleted. With zeros, it refers to the current book of that name.
struct BookRef {
  std::string name;
  uint64_t id = 0;
  uint64_t generation = 0;
  // Of the generation, which each edit raises. A task may not fill what later edits took away.
  uint64_t revision = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_BOOK_REF_H_
