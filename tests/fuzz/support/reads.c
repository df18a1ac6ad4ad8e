#include "reads.h"

#include "base/hash_map.h"
#include "fuzz.h"

#include <execinfo.h>

/* Enough to tell apart the callers of a helper that reads a word. */
#define CALLERS 16
/* Whoever borrows a span does not say how much of it they want. */
#define BORROWED_SIZE 256

static struct {
    struct readers *readers; /* NULL unless learning */
    struct copied_bytes *bytes;
    struct hash_map by_callers;
    struct hash_map seen;
} lesson;

static size_t (*read_copied)(struct memory *self, uint64_t address, void *buffer, size_t size);

REPLACE(copied_bytes_find, noting_find);
REPLACE(copied_bytes_init, noting_init);

static uint64_t hash_callers(void)
{
    void *callers[CALLERS];
    uint64_t hash = 0;
    for (int i = backtrace(callers, ARRAY_SIZE(callers)); i-- > 0;)
        hash = hash_mix(hash, (uintptr_t)callers[i]);
    return hash;
}

static void note(uint64_t address, size_t size)
{
    const struct span *span =
        lesson.readers && size ? real_copied_bytes_find(lesson.bytes, address) : NULL;
    uint64_t key = hash_mix(address, size);
    if (!span || hash_map_find(&lesson.seen, key))
        return;
    hash_map_put(&lesson.seen, key, true);
    uint64_t callers = hash_callers();
    if (!hash_map_find(&lesson.by_callers, callers)) {
        hash_map_put(&lesson.by_callers, callers, lesson.readers->list.count);
        vector_push(&lesson.readers->list, (struct reader){0});
    }
    struct reader *reader =
        &lesson.readers->list.items[*hash_map_find(&lesson.by_callers, callers)];
    size_t skipped = address - span->start;
    vector_push(&reader->reads,
                (struct span){address, MIN(size, span->size - skipped), span->bytes + skipped});
}

static size_t noting_read(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    note(address, size);
    return read_copied(self, address, buffer, size);
}

void noting_init(struct copied_bytes *copied)
{
    real_copied_bytes_init(copied);
    read_copied = copied->memory.read;
    copied->memory.read = noting_read;
}

const struct span *noting_find(struct copied_bytes *copied, uint64_t address)
{
    note(address, BORROWED_SIZE);
    return real_copied_bytes_find(copied, address);
}

void readers_learn(struct readers *readers, struct subject *subject)
{
    // The first dump opens the modules, which later ones do not read again.
    for (int round = 0; round < 2; round++) {
        struct report report = {0};
        lesson.readers = round ? readers : NULL;
        lesson.bytes = &subject->target.core->all;
        subject_dump(subject, FIBERS_AUTO, &report);
        report_free(&report);
    }
    lesson.readers = NULL;
    hash_map_free(&lesson.by_callers);
    hash_map_free(&lesson.seen);

    struct reader registers = {0};
    VECTOR_EACH (thread, &subject->target.core->notes.threads)
        vector_push(&registers.reads, thread->regset);
    for (size_t copies = 1 + readers->list.count / 16; copies > 0; copies--)
        vector_push(&readers->list, registers);
}
