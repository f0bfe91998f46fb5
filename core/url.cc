#include "core/url.h"

#include <algorithm>

namespace binfleet {

std::string RedactUrls(std::string_view text) {
  constexpr std::string_view kAfterScheme = "://";
  constexpr size_t kNone = std::string_view::npos;
  std::string redacted;
  for (size_t found = 0; (found = text.find(kAfterScheme)) != kNone;) {
    redacted += text.substr(0, found + kAfterScheme.size());
    text.remove_prefix(found + kAfterScheme.size());
    std::string_view url = text.substr(0, text.find_first_of(" \t\r\n"));
    const size_t at = url.substr(0, url.find('/')).rfind('@');
    const size_t colon = url.find(':');
    if (at != kNone && colon < at) {
      redacted += url.substr(0, colon);
      url.remove_prefix(at);
      text.remove_prefix(at);
    }
    // XRootD's proxies and fsspec's chains put one URL inside another.
    const size_t end = std::min({url.find('?'), url.find(kAfterScheme), url.size()});
    redacted += url.substr(0, end);
    text.remove_prefix(url.substr(end).starts_with('?') ? url.size() : end);
  }
  return redacted.append(text);
}

}  // namespace binfleet
