#ifndef BINFLEET_CORE_FILLED_HISTOGRAM_TABLE_H_
#define BINFLEET_CORE_FILLED_HISTOGRAM_TABLE_H_

#include "core/ledger_tables.h"

namespace binfleet {

using FilledHistogramTable = LedgerTables;

}  // namespace binfleet

#endif  // BINFLEET_CORE_FILLED_HISTOGRAM_TABLE_H_
