#ifndef BINFLEET_CORE_LEDGER_TABLES_H_
#define BINFLEET_CORE_LEDGER_TABLES_H_

#include "core/ledger_entry.h"
#include "core/shared_table.h"

namespace binfleet {

// What the entries of one ledger, call or file share, and refer to by number.
struct LedgerTables {
  struct Sizes {
    size_t histograms = 0;
    size_t number_fields = 0;
    size_t scopes = 0;
  };

  Sizes sizes() const { return {histograms.size(), number_fields.size(), scopes.size()}; }
  void Truncate(const Sizes& sizes) {
    histograms.Truncate(sizes.histograms);
    number_fields.Truncate(sizes.number_fields);
    scopes.Truncate(sizes.scopes);
  }

  SharedTable<FilledHistogram> histograms;
  SharedTable<NumberFields> number_fields;
  SharedTable<TaskScope> scopes;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_LEDGER_TABLES_H_
