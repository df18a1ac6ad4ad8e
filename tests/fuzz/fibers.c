/*
 * Fiber discovery on arbitrary memory. Random bytes would never pass for a fiber, so the input is
 * a list of changes to the writable memory of a real process: one of the cores in the working
 * directory, chosen by the first byte.
 */
#include "fuzz.h"

#include "base/clock.h"
#include "dump/process.h"
#include "target/core.h"

#include <glob.h>
#include <sys/mman.h>

#define LONGEST_RUN 64

enum change_kind { SET, ADD, COPY_VALUE, POINT_TO, COPY_RUN, FILL_RUN, KINDS };

struct __attribute__((packed)) change {
    uint8_t kind;
    uint16_t word;
    uint8_t run;
    uint64_t value;
};

struct word {
    uint64_t address;
    uint8_t *bytes;
    size_t room; /* to the end of its segment */
};

struct subject {
    struct target target;
    struct process_cache cache;
    VECTOR(struct word) words; /* those that differ from the one before: no untouched memory */
};

static VECTOR(struct subject *) subjects;

/* Diagnosis would look for the processes whose IDs it finds in that memory. */
void skip_diagnosis(void) IN_PLACE_OF(diagnosis_add_process);

void skip_diagnosis(void)
{
}

static void list_words(struct subject *subject, const struct span *span)
{
    for (size_t at = sizeof(uint64_t); at + sizeof(uint64_t) <= span->size; at += sizeof(uint64_t))
        if (memcmp(span->bytes + at, span->bytes + at - sizeof(uint64_t), sizeof(uint64_t)) != 0)
            vector_push(
                &subject->words,
                (struct word){span->start + at, (uint8_t *)span->bytes + at, span->size - at});
}

static void load_subject(const char *path)
{
    struct subject *subject = xcalloc(1, sizeof(*subject));
    vector_push(&subjects, subject);
    REQUIRE(!target_open_core(&subject->target, &(struct core_request){path}));
    const struct core *core = subject->target.core;
    REQUIRE(mprotect((void *)core->file.bytes, core->file.size, PROT_READ | PROT_WRITE) == 0);
    VECTOR_EACH (span, &core->saved.spans) {
        const struct mapping *mapping = maps_find(&core->maps, span->start);
        if (mapping && mapping->writable)
            list_words(subject, span);
    }
    REQUIRE(subject->words.count);
}

static void load_subjects(void)
{
    glob_t found;
    REQUIRE(glob("*.core", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        load_subject(found.gl_pathv[i]);
    globfree(&found);
}

static const struct word *word_at(const struct subject *subject, uint64_t index)
{
    return &subject->words.items[index % subject->words.count];
}

static void apply(const struct subject *subject, const struct change *change)
{
    const struct word *word = word_at(subject, change->word);
    const struct word *other = word_at(subject, (uint16_t)change->value);
    size_t run = MIN((1 + change->run % LONGEST_RUN) * sizeof(uint64_t), word->room);
    uint64_t value = change->value;
    switch (change->kind % KINDS) {
    case ADD:
        memcpy(&value, word->bytes, sizeof(value));
        value += (int16_t)change->value;
        break;
    case COPY_VALUE:
        memcpy(&value, other->bytes, sizeof(value));
        break;
    case POINT_TO:
        value = other->address;
        break;
    case COPY_RUN:
        memmove(word->bytes, other->bytes, MIN(run, other->room));
        return;
    case FILL_RUN:
        memset(word->bytes, (uint8_t)value, run);
        return;
    default:
        break;
    }
    memcpy(word->bytes, &value, sizeof(value));
}

static void dump(struct subject *subject, enum fiber_mode mode)
{
    struct dump_options options = {.runtimes.fibers = mode};
    struct report report = {0};
    struct process_job job = {&options, NO_DEADLINE, &subject->target, &subject->cache,
                              .report = &report};
    REQUIRE(!dump_process(&job) && report.processes.count == 1);
    if (report.processes.items[0].fibers.count)
        fuzz_understood();
    report_free(&report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!subjects.count)
        load_subjects();
    if (!size || !subjects.count)
        return 0;
    struct subject *subject = subjects.items[data[0] / 2 % subjects.count];
    const struct change *changes = (const struct change *)(data + 1);
    size_t count = (size - 1) / sizeof(*changes);
    for (size_t i = 0; i < count; i++)
        apply(subject, &changes[i]);
    dump(subject, data[0] % 2 ? FIBERS_ALL : FIBERS_AUTO);

    // The mapping is private, so this brings back the file's own bytes.
    struct span file = subject->target.core->file;
    REQUIRE(madvise((void *)file.bytes, file.size, MADV_DONTNEED) == 0);
    return 0;
}
