#ifndef BINFLEET_CLIENT_CLI_SHOW_SELECTION_H_
#define BINFLEET_CLIENT_CLI_SHOW_SELECTION_H_

#include <string>

#include "client/book.h"
#include "client/cli/commands.h"

namespace binfleet {

// Turns the options of `show` into a selection, and refuses one that cannot be plotted.
absl::StatusOr<Selection> SelectForShow(const Book& book, const std::string& histogram,
                                        const ShowArguments& arguments);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_SHOW_SELECTION_H_
