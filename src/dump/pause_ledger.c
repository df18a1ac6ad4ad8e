#include "dump/pause_ledger.h"

#include "base/guard.h"

#include <sys/mman.h>

#define SLOTS 65536

struct pause_ledger {
    unsigned generation;
    struct entry {
        unsigned generation;
        pid_t pid;
        struct pause pause;
    } entries[SLOTS];
};

struct pause_ledger *pause_ledger_new(void)
{
    return guard_lasting_memory(sizeof(struct pause_ledger));
}

struct pause *pause_ledger_at(struct pause_ledger *ledger, pid_t pid)
{
    for (size_t step = 0;; step++) {
        struct entry *entry = &ledger->entries[((size_t)pid + step) % SLOTS];
        if (!entry->pid || entry->generation != ledger->generation || step == SLOTS)
            *entry = (struct entry){ledger->generation, pid};
        if (entry->pid == pid)
            return &entry->pause;
    }
}

void pause_ledger_clear(struct pause_ledger *ledger)
{
    ledger->generation++;
}

void pause_ledger_free(struct pause_ledger *ledger)
{
    munmap(ledger, sizeof(*ledger));
}
