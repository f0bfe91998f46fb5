#ifndef BINFLEET_CORE_URL_H_
#define BINFLEET_CORE_URL_H_

#include <string>
#include <string_view>

namespace binfleet {

// Removes the password and the query from each URL in `text`, since signed URLs keep their secrets
// there. A URL ends at white space.
std::string RedactUrls(std::string_view text);

}  // namespace binfleet

#endif  // BINFLEET_CORE_URL_H_
