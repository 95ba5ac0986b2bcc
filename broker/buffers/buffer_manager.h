// Wires together the parts that look after pool buffers. The catalog knows where each buffer is.
// LineageRecovery gets a lost one back, the mover copies buffers, the evacuator saves them from a
// draining worker, and the collector frees them.
#pragma once

#include <string>

#include "broker/buffers/buffer_collector.h"
#include "broker/buffers/evacuator.h"
#include "broker/buffers/lineage_recovery.h"
#include "broker/buffers/mover.h"

namespace encke::broker {

struct BufferManager {
  BufferManager(const tuplespace::Space& space, std::string store_secret)
      : catalog(std::move(store_secret)),
        recovery(space, catalog),
        mover(space, catalog, recovery),
        evacuator(space, catalog),
        collector(space, catalog) {}

  void Observe(const tuplespace::Change& change) {
    // The catalog comes first, since the others read it.
    catalog.Observe(change);
    recovery.Observe(change);
    mover.Observe(change);
    evacuator.Observe(change);
    collector.Observe(change);
  }

  BufferCatalog catalog;
  LineageRecovery recovery;
  BufferMover mover;
  Evacuator evacuator;
  BufferCollector collector;
};

}  // namespace encke::broker
