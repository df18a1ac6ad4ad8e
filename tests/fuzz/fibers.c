/*
 * Fiber discovery on arbitrary memory. Random bytes would never pass for a fiber, so the input is
 * a list of changes to the writable memory of a real process: one of the cores in the working
 * directory, chosen by the first byte.
 */
#include "support/fuzz.h"
#include "support/subjects.h"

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

struct program {
    struct subject *subject;
    VECTOR(struct word) words; /* those that differ from the one before: no untouched memory */
};

static VECTOR(struct program) programs;

static void list_words(struct program *program, const struct span *span)
{
    for (size_t at = sizeof(uint64_t); at + sizeof(uint64_t) <= span->size; at += sizeof(uint64_t))
        if (memcmp(span->bytes + at, span->bytes + at - sizeof(uint64_t), sizeof(uint64_t)) != 0)
            vector_push(
                &program->words,
                (struct word){span->start + at, (uint8_t *)span->bytes + at, span->size - at});
}

static void add_program(struct subject *subject)
{
    struct program program = {subject};
    const struct core *core = subject->target.core;
    VECTOR_EACH (span, &core->saved.spans) {
        const struct mapping *mapping = maps_find(&core->maps, span->start);
        if (mapping && mapping->writable)
            list_words(&program, span);
    }
    REQUIRE(program.words.count);
    vector_push(&programs, program);
}

static const struct word *word_at(const struct program *program, uint64_t index)
{
    return &program->words.items[index % program->words.count];
}

static void apply(const struct program *program, const struct change *change)
{
    const struct word *word = word_at(program, change->word);
    const struct word *other = word_at(program, (uint16_t)change->value);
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

/* Left to itself, libFuzzer stays with one program and hardly tries the others. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (size && rand_r(&seed) % 3 == 0)
        data[0] = (uint8_t)rand_r(&seed);
    return LLVMFuzzerMutate(data, size, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!programs.count)
        subjects_open(add_program);
    if (!size || !programs.count)
        return 0;
    const struct program *program = &programs.items[data[0] / 2 % programs.count];
    const struct change *changes = (const struct change *)(data + 1);
    size_t count = (size - 1) / sizeof(*changes);
    for (size_t i = 0; i < count; i++)
        apply(program, &changes[i]);

    struct report report = {0};
    subject_dump(program->subject, data[0] % 2 ? FIBERS_ALL : FIBERS_AUTO, &report);
    if (report.processes.items[0].fibers.count)
        fuzz_understood();
    report_free(&report);

    // The mapping is private, so this brings back the file's own bytes.
    struct span file = program->subject->target.core->file;
    REQUIRE(madvise((void *)file.bytes, file.size, MADV_DONTNEED) == 0);
    return 0;
}
