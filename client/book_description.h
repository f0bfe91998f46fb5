#ifndef BINFLEET_CLIENT_BOOK_DESCRIPTION_H_
#define BINFLEET_CLIENT_BOOK_DESCRIPTION_H_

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
  absl::StatusOr<std::shared_ptr<const Layout>> FindLayout(const std::string& histogram) const {
    const auto found = layouts.find(histogram);
    if (found != layouts.end()) return found->second;
    return absl::NotFoundError(
        absl::StrCat("book '", ref.name, "' has no histogram '", histogram, "'"));
  }

  BookRef ref;
  std::vector<Booking> histograms;
  std::map<std::string, std::shared_ptr<const Layout>> layouts;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_BOOK_DESCRIPTION_H_
