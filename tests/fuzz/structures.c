/*
 * The readers of a runtime's structures and of locks. The input is a list of changes to a real
 * process, which its first byte chooses. Only bytes that a dump of that process reads are changed.
 */
#include "support/fuzz.h"
#include "support/reads.h"
#include "support/shortcuts.h"

#define MOST_CHANGES 12

enum change_kind { SET, SET_SMALL, SET_EXTREME, ADD, FLIP, COPY, COPY_FROM_TWIN, POINT_TO, KINDS };

struct __attribute__((packed)) place {
    uint16_t reader;
    uint16_t read;
    uint16_t offset;
};

struct __attribute__((packed)) change {
    uint8_t kind;
    uint8_t width;
    struct place place;
    union {
        uint64_t value;
        struct place other;
    };
};

struct undo {
    struct span field;
    uint64_t value;
};

struct program {
    struct subject *subject;
    struct readers readers;
};

static VECTOR(struct program) programs;

static void add_program(struct subject *subject)
{
    struct program program = {subject};
    julia_globals = GLOBALS_LEARNED;
    readers_learn(&program.readers, subject);
    vector_push(&programs, program);
}

static struct span field_at(const struct readers *readers, struct place place, size_t width)
{
    const struct reader *reader = &readers->list.items[place.reader % readers->list.count];
    struct span read = reader->reads.items[place.read % reader->reads.count];
    size_t offset = align_down(place.offset % read.size, width);
    return (struct span){read.start + offset, MIN(width, read.size - offset), read.bytes + offset};
}

static uint64_t value_of(struct span field)
{
    uint64_t value = 0;
    memcpy(&value, field.bytes, field.size);
    return value;
}

static void store(struct span field, uint64_t value)
{
    memcpy((void *)field.bytes, &value, field.size);
}

static uint64_t new_value(const struct readers *readers, const struct change *change,
                          struct span field)
{
    uint64_t top_bit = UINT64_C(1) << (8 * field.size - 1);
    struct place twin = {change->place.reader, change->other.read, change->place.offset};
    switch (change->kind % KINDS) {
    case SET_SMALL:
        return (uint8_t)change->value >> change->value / 256 % 9;
    case SET_EXTREME:
        return (change->value & 256 ? top_bit : 0) + (int8_t)change->value / 16;
    case ADD:
        return value_of(field) + (int8_t)change->value;
    case FLIP:
        return value_of(field) ^ top_bit >> change->value % (8 * field.size);
    case COPY:
        return value_of(field_at(readers, change->other, sizeof(uint64_t)));
    case COPY_FROM_TWIN:
        return value_of(field_at(readers, twin, sizeof(uint64_t)));
    case POINT_TO:
        return field_at(readers, (struct place){twin.reader, twin.read}, 1).start;
    default:
        return change->value;
    }
}

static struct undo apply(const struct readers *readers, const struct change *change)
{
    static const uint8_t widths[] = {8, 8, 8, 4, 4, 2, 1, 1};
    size_t width = change->kind % KINDS >= COPY ? 8 : widths[change->width % ARRAY_SIZE(widths)];
    struct span field = field_at(readers, change->place, width);
    struct undo undo = {field, value_of(field)};
    store(field, new_value(readers, change, field));
    return undo;
}

/* A dump is slow, so most mutations add whole changes rather than alter a byte of an old one. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    const size_t step = sizeof(struct change);
    size_t count = size ? (size - 1) / step : 0;
    if (!size || rand_r(&seed) % 4 == 0)
        return LLVMFuzzerMutate(data, size, MAX(size, 1));
    // Left to itself, libFuzzer stays with one program and hardly tries the others.
    if (rand_r(&seed) % 3 == 0) {
        data[0] = (uint8_t)rand_r(&seed);
        count = 0;
    }
    for (int more = 1 + rand_r(&seed) % 3; more && 1 + (count + 1) * step <= max_size; more--) {
        bool appends = !count || (count < MOST_CHANGES && rand_r(&seed) % 3);
        uint8_t *change = data + 1 + step * (appends ? count++ : rand_r(&seed) % count);
        for (size_t i = 0; i < step; i++)
            change[i] = (uint8_t)rand_r(&seed);
    }
    return 1 + count * step;
}

/* Whether there is a fiber, a frame that a runtime described, or a lock's holder. */
static bool found_something(const struct report_process *process)
{
    VECTOR_EACH (thread, &process->threads)
        if ((thread->wait && thread->wait->holder_count) || thread->args.count)
            return true;
    VECTOR_EACH (stack, &process->stacks)
        VECTOR_EACH (frame, &stack->frames)
            if (frame->via == VIA_RUNTIME)
                return true;
    return process->fibers.count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!programs.count)
        subjects_open(add_program);
    if (!size || !programs.count)
        return 0;
    const struct program *program = &programs.items[data[0] % programs.count];
    const struct change *changes = (const struct change *)(data + 1);
    size_t count = MIN((size - 1) / sizeof(*changes), MOST_CHANGES);
    struct undo undos[MOST_CHANGES];
    for (size_t i = 0; i < count; i++)
        undos[i] = apply(&program->readers, &changes[i]);

    struct report report = {0};
    bool is_rare = count && changes[count - 1].place.offset % 32 == 0;
    julia_globals = is_rare ? GLOBALS_SOUGHT : GLOBALS_RECALLED;
    subject_dump(program->subject, FIBERS_AUTO, &report);
    if (found_something(report.processes.items))
        fuzz_understood();
    report_free(&report);

    while (count-- > 0)
        store(undos[count].field, undos[count].value);
    return 0;
}
