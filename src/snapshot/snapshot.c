#include "snapshot/snapshot.h"

#include <sys/mman.h>

void snapshot_init(struct snapshot *snapshot, const struct arch *arch)
{
    *snapshot = (struct snapshot){.arch = arch};
    copied_bytes_init(&snapshot->bytes);
}

void snapshot_free(struct snapshot *snapshot)
{
    vector_free(&snapshot->threads);
    maps_free(&snapshot->maps);
    copied_bytes_free(&snapshot->bytes);
    arena_free(&snapshot->arena);
    if (snapshot->storage)
        munmap(snapshot->storage, snapshot->storage_size);
    snapshot_init(snapshot, snapshot->arch);
}
