#ifndef BINFLEET_CLIENT_BOOK_DESCRIPTION_H_
#define BINFLEET_CLIENT_BOOK_DESCRIPTION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/book_ref.h"
#include "core/layout.h"
#include "core/status.h"

namespace binfleet {

// What the fleet said of a book when it was opened.
struct BookDescription {
  using Layouts = std::map<std::string, std::shared_ptr<const Layout>>;

  // A name keeps the layout that it was first found with, since open tasks have binned by that.
  absl::StatusOr<std::shared_ptr<const Layout>> FindLayout(const std::string& histogram) const {
    if (const auto found = layouts.find(histogram); found != layouts.end()) return found->second;
    if (find_added) return find_added(histogram);
    return NoSuchHistogram(ref, histogram);
  }

  static absl::Status NoSuchHistogram(const BookRef& book, const std::string& histogram) {
    return absl::NotFoundError(
        absl::StrCat("book '", book.name, "' has no histogram '", histogram, "'"));
  }

  BookRef ref;
  std::vector<Booking> histograms;
  Layouts layouts;
  // For the histograms that have been added since. It is thread-safe.
  std::function<absl::StatusOr<std::shared_ptr<const Layout>>(const std::string&)> find_added;
  // As in binfleet.v1.Book.
  uint64_t last_removal = 0;
  bool all_keyed = false;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_BOOK_DESCRIPTION_H_
