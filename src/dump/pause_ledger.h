/* How long each process has been held: by retakes, by samples, and by workers that have died. */
#pragma once

#include "snapshot/snapshot.h"

struct pause_ledger *pause_ledger_new(void);
/* The sum for this process, to read or to add to. */
struct pause *pause_ledger_at(struct pause_ledger *ledger, pid_t pid);
void pause_ledger_clear(struct pause_ledger *ledger);
void pause_ledger_free(struct pause_ledger *ledger);
