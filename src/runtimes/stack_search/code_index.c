#include "runtimes/stack_search/code_index.h"

#include "modules/libc.h"
#include "unwind/code.h"

#include <elf.h>

#define TAIL_JUMPS 3
#define LONGEST_FUNCTION (16 * KIB)
#define LONGEST_SCHEDULER 512
#define LONGEST_PROLOGUE 128
#define MAX_EXITS 64
#define ADDRESS_BITS 48

/* Where a function can go without a call. */
struct exits {
    size_t count;
    uint64_t to[];
};

static struct module *module_at(const struct code_index *index, uint64_t address)
{
    return module_set_find(index->process->modules, address);
}

struct span code_index_read(const struct code_index *index, uint64_t address, uint8_t *buffer,
                            size_t size)
{
    struct module *module = module_at(index, address);
    struct memory *live = &index->process->target->memory;
    size_t got = module ? module_read(module, address, buffer, size) : 0;
    if (got == 0 && maps_is_code(index->process->maps, address))
        got = live->read(live, address, buffer, size);
    return (struct span){address, got, buffer};
}

static const struct switch_routine *add_routine(struct code_index *index,
                                                const struct switch_routine *routine)
{
    const struct switch_routine *kept = arena_copy(&index->arena, routine, sizeof(*routine));
    vector_push(&index->routines, kept);
    return kept;
}

static bool bounds_at(const struct code_index *index, uint64_t address,
                      struct symbol_match *function)
{
    struct module *module = module_at(index, address);
    return module && module_function_at(module, address, function);
}

/* A stripped program has no bounds. The code ends where it leaves, and leads to nothing further. */
static size_t size_of_routine(const struct code_index *index, uint64_t start)
{
    uint8_t buffer[LONGEST_SWITCH];
    struct span code = code_index_read(index, start, buffer, sizeof(buffer));
    struct instruction next;
    uint64_t at = start, farthest = start;
    while (index->process->target->arch->decode(code, at, &next)) {
        uint64_t led_to = next.flow == FLOW_BRANCH ? next.target : next.referenced;
        farthest = led_to - start < code.size ? MAX(farthest, led_to) : farthest;
        at += next.length;
        if (next.flow > FLOW_BRANCH && at > farthest)
            break;
    }
    return at - start;
}

static const struct switch_routine *add_known_jump(struct code_index *index,
                                                   const struct known_jump *row, uint64_t start)
{
    return add_routine(
        index,
        &(struct switch_routine){start, row->family, *row->layout,
                                 .size = row->has_false_rules ? size_of_routine(index, start) : 0});
}

static void add_known_jumps(struct code_index *index)
{
    struct module *libc = module_set_libc(index->process->modules);
    for (const struct known_jump *row = index->machine->jumps; libc && row->symbol; row++) {
        struct symbol_match match;
        if (module_find_export(libc, row->symbol, &match))
            hash_map_put(&index->routine_at, match.address,
                         (uintptr_t)add_known_jump(index, row, match.address));
    }
}

void code_index_init(struct code_index *index, const struct switch_machine *machine,
                     struct process *process)
{
    *index = (struct code_index){.machine = machine, .process = process};
    VECTOR_EACH (mapping, &process->maps->list)
        if (mapping->executable && module_at(index, mapping->start))
            ranges_add(&index->code, mapping->start, mapping->end);
    index->filter = word_filter_covering(&index->code);
    index->filter.mask = return_address_mask(process->target->arch, process->maps);
    add_known_jumps(index);

    // glibc takes the stack protector and then the pointer guard from the kernel's random bytes.
    uint64_t random = target_auxv(process->target, AT_RANDOM);
    if (!memory_read_u64(&process->target->memory, random + 8, &index->pointer_guard))
        index->pointer_guard = 0;
}

void code_index_free(struct code_index *index)
{
    ranges_free(&index->code);
    vector_free(&index->routines);
    hash_map_free(&index->words);
    hash_map_free(&index->routine_at);
    hash_map_free(&index->exits_at);
    arena_free(&index->arena);
}

static const struct switch_routine *decode_routine(struct code_index *index, struct span code)
{
    for (const struct known_jump *row = index->machine->jumps; row->symbol; row++)
        if (row->start.size && code_starts_with(index->machine, code, row->start))
            return add_known_jump(index, row, code.start);
    struct switch_routine routine = {.family = FAMILY_OTHER};
    if (!index->machine->decode_switch(code, &routine))
        return NULL;
    for (const struct known_switch *row = index->machine->switches; row->family; row++)
        if (code_starts_with(index->machine, code, row->start))
            routine.family = row->family;
    return add_routine(index, &routine);
}

static const struct switch_routine *routine_at(struct code_index *index, uint64_t address)
{
    if (!hash_map_find(&index->routine_at, address)) {
        uint8_t buffer[LONGEST_SWITCH];
        struct span code = code_index_read(index, address, buffer, sizeof(buffer));
        hash_map_put(&index->routine_at, address, (uintptr_t)decode_routine(index, code));
    }
    return hash_map_pointer(&index->routine_at, address);
}

const struct switch_routine *code_index_routine_around(struct code_index *index, uint64_t address)
{
    VECTOR_EACH (routine, &index->routines)
        if (address - (*routine)->start < (*routine)->size)
            return *routine;
    return NULL;
}

/* Follows a slot and a PLT stub. What a slot holds may change, but seldom does. */
static struct call_site resolve(const struct code_index *index, struct call_site call)
{
    struct target *target = index->process->target;
    for (int hops = 0; hops < 3; hops++) {
        if (call.kind == CALL_THROUGH_SLOT) {
            bool known = module_at(index, call.target) &&
                         memory_read_u64(&target->memory, call.target, &call.target) &&
                         ranges_contain(&index->code, call.target);
            call.kind = known ? CALL_DIRECT : CALL_INDIRECT;
        }
        if (call.kind != CALL_DIRECT || !ranges_contain(&index->code, call.target))
            return call;
        uint8_t buffer[32];
        struct call_site stub =
            target->arch->stub_jump(code_index_read(index, call.target, buffer, sizeof(buffer)));
        if (stub.kind == CALL_NONE)
            return call;
        call = stub;
    }
    return (struct call_site){CALL_INDIRECT, 0};
}

uint64_t code_index_function(struct code_index *index, uint64_t address)
{
    struct symbol_match function;
    return bounds_at(index, address, &function) ? function.address : 0;
}

void code_index_learn_routine(struct code_index *index, uint64_t address)
{
    uint64_t function = code_index_function(index, address);
    if (function)
        routine_at(index, function);
}

static void find_exits(struct code_index *index, struct span code, struct exits *exits)
{
    for (struct jump jump = {0}; (jump = index->machine->next_jump(code, jump.next)).to.kind;) {
        if (jump.is_call ||
            (jump.to.kind == CALL_DIRECT && jump.to.target - code.start < code.size))
            continue;
        struct call_site to = resolve(index, jump.to);
        if (to.kind != CALL_DIRECT || exits->count == MAX_EXITS ||
            !ranges_contain(&index->code, to.target))
            continue;
        // A jump to a function's cold part lands in the middle of it.
        uint64_t function = code_index_function(index, to.target);
        function = function ? function : to.target;
        size_t at = 0;
        while (at < exits->count && exits->to[at] != function)
            at++;
        exits->to[at] = function;
        exits->count += at == exits->count;
    }
}

static const struct exits *exits_at(struct code_index *index, uint64_t address)
{
    const struct exits *known = hash_map_pointer(&index->exits_at, address);
    if (known)
        return known;
    AUTO_FREE(struct exits) exits = xcalloc(1, sizeof(*exits) + MAX_EXITS * sizeof(uint64_t));
    struct symbol_match function;
    if (bounds_at(index, address, &function) && function.size <= LONGEST_FUNCTION) {
        AUTO_FREE(uint8_t) buffer = xmalloc(function.size + 1);
        find_exits(index, code_index_read(index, function.address, buffer, function.size), exits);
    }
    known = arena_copy(&index->arena, exits, sizeof(*exits) + exits->count * sizeof(uint64_t));
    hash_map_put(&index->exits_at, address, (uintptr_t)known);
    return known;
}

/* The functions that a call can turn into by tail jumps, nearest first. */
struct reach {
    uint64_t functions[2 * MAX_EXITS];
    size_t count;
};

static void add_to_reach(struct reach *reach, uint64_t function)
{
    for (size_t i = 0; i < reach->count; i++)
        if (reach->functions[i] == function)
            return;
    if (reach->count < ARRAY_SIZE(reach->functions))
        reach->functions[reach->count++] = function;
}

static void find_reach(struct code_index *index, uint64_t callee, struct reach *reach)
{
    *reach = (struct reach){.functions = {callee}, .count = 1};
    size_t done = 0;
    for (int depth = 0; depth < TAIL_JUMPS; depth++) {
        for (size_t end = reach->count; done < end; done++) {
            const struct exits *exits = exits_at(index, reach->functions[done]);
            for (size_t i = 0; i < exits->count; i++)
                add_to_reach(reach, exits->to[i]);
        }
    }
}

static const struct switch_routine *jump_within(struct code_index *index, uint64_t start,
                                                size_t size)
{
    uint8_t buffer[LONGEST_SCHEDULER];
    struct span code = code_index_read(index, start, buffer, size > sizeof(buffer) ? 0 : size);
    for (struct jump jump = {0}; (jump = index->machine->next_jump(code, jump.next)).to.kind;) {
        struct call_site to = jump.to.target - code.start < code.size ? (struct call_site){0}
                                                                      : resolve(index, jump.to);
        const struct switch_routine *routine =
            to.kind == CALL_DIRECT && ranges_contain(&index->code, to.target)
                ? routine_at(index, to.target)
                : NULL;
        if (routine && routine->layout.kind == CONTEXT_JUMPED)
            return routine;
    }
    return NULL;
}

/* A library that saves a context with one call often leaves it through a small scheduler. */
static const struct switch_routine *jump_made_by(struct code_index *index, uint64_t callee)
{
    struct symbol_match function;
    return bounds_at(index, callee, &function) ? jump_within(index, function.address, function.size)
                                               : NULL;
}

static const struct switch_routine *routine_called(struct code_index *index, uint64_t callee)
{
    if (routine_at(index, callee))
        return routine_at(index, callee);
    struct reach reach;
    find_reach(index, callee, &reach);
    for (size_t i = 1; i < reach.count; i++) {
        const struct switch_routine *routine = routine_at(index, reach.functions[i]);
        if (routine && routine->layout.kind == CONTEXT_SWITCHED)
            return routine;
    }
    return jump_made_by(index, callee);
}

static struct call_site call_before(const struct code_index *index, uint64_t return_address)
{
    const struct arch *arch = index->process->target->arch;
    uint8_t buffer[32];
    size_t size = MIN(arch->longest_call, sizeof(buffer));
    struct span code = code_index_read(index, return_address - size, buffer, size);
    struct call_site call = code.size == size ? arch->call_before(code) : (struct call_site){0};
    // Any byte can look like the start of a direct call, but few also lead to code.
    if (call.kind == CALL_DIRECT && !maps_is_code(index->process->maps, call.target))
        call.kind = CALL_INDIRECT;
    return resolve(index, call);
}

const struct known_entry *code_index_entry(struct code_index *index, uint64_t pc)
{
    uint8_t buffer[32];
    struct span code = code_index_read(index, pc, buffer, sizeof(buffer));
    for (const struct known_entry *row = index->machine->entries; row->family; row++)
        if (code_starts_with(index->machine, code, row->start) &&
            !(row->is_common && call_before(index, pc).kind != CALL_NONE))
            return row;
    return NULL;
}

const struct known_trampoline *code_index_trampoline(struct code_index *index, uint64_t pc)
{
    uint8_t buffer[32];
    struct span code = code_index_read(index, pc, buffer, sizeof(buffer));
    for (const struct known_trampoline *row = index->machine->trampolines; row->start.size; row++)
        if (code_starts_with(index->machine, code, row->start))
            return row;
    return NULL;
}

static const struct switch_routine *with_slot(struct code_index *index,
                                              const struct switch_routine *jump,
                                              int32_t from_handle, int32_t in_record)
{
    struct switch_routine *routine = arena_copy(&index->arena, jump, sizeof(*jump));
    routine->layout.slot_from_handle = from_handle;
    routine->layout.slot_in_record = in_record;
    routine->layout.above_slot = in_record ? 0 : -from_handle - (int32_t)sizeof(uint64_t);
    return routine;
}

/* Where a call pushes nothing, the slot is wherever the callee saves the link register. */
static const struct switch_routine *
with_slot_in_callee(struct code_index *index, const struct switch_routine *jump, uint64_t callee)
{
    const struct arch *arch = index->process->target->arch;
    uint8_t buffer[LONGEST_PROLOGUE];
    struct span code = code_index_read(index, callee, buffer, sizeof(buffer));
    struct instruction next;
    int64_t sp = 0;
    for (uint64_t at = callee; arch->decode(code, at, &next) && next.flow != FLOW_CALL;
         at += next.length) {
        int64_t offset;
        if (next.move.base == arch->sp &&
            move_stores(next.move, arch->return_address_column, &offset))
            return with_slot(index, jump, (int32_t)(sp + offset), 0);
        sp += next.effect == EFFECT_SP_ADD ? next.amount : 0;
    }
    return NULL;
}

/* A jump without a frame leaves no slot. The record's own pc serves, if it is not mangled. */
static const struct switch_routine *with_slot_in_record(struct code_index *index, uint64_t pc)
{
    const struct switch_routine *jump = jump_within(index, pc, SAVE_TO_JUMP);
    return jump && !jump->layout.pc.mangled ? with_slot(index, jump, 0, jump->layout.pc.offset)
                                            : NULL;
}

static const struct switch_routine *routine_returning_to(struct code_index *index, uint64_t pc,
                                                         uint64_t callee)
{
    const struct switch_routine *routine = routine_called(index, callee);
    if (index->process->target->arch->call_pushes ||
        (routine && routine->layout.kind != CONTEXT_JUMPED))
        return routine;
    return routine ? with_slot_in_callee(index, routine, callee) : with_slot_in_record(index, pc);
}

static const struct code_word *examine(struct code_index *index, uint64_t value)
{
    struct code_word word = {call_before(index, value), NULL, code_index_entry(index, value)};
    if (word.entry && word.entry->unstarted) {
        struct switch_routine routine = {value, word.entry->family, *word.entry->unstarted};
        word.parks = add_routine(index, &routine);
    } else if (word.call.kind == CALL_DIRECT) {
        word.parks = routine_returning_to(index, value, word.call.target);
    }
    bool matters = word.entry || word.call.kind != CALL_NONE;
    return matters ? arena_copy(&index->arena, &word, sizeof(word)) : NULL;
}

const struct code_word *code_index_word(struct code_index *index, uint64_t value)
{
    value &= index->filter.mask;
    const uint64_t *known = hash_map_find(&index->words, value);
    if (known)
        return (const struct code_word *)(uintptr_t)*known;
    // Pointers to the data between libraries are too many to remember.
    if (!ranges_contain(&index->code, value))
        return NULL;
    const struct code_word *word = examine(index, value);
    hash_map_put(&index->words, value, (uintptr_t)word);
    return word;
}

bool code_index_may_be_word(const struct code_index *index, uint64_t value)
{
    value &= index->filter.mask;
    const uint64_t *known = hash_map_find(&index->words, value);
    return known ? *known != 0 : ranges_contain(&index->code, value);
}

bool code_index_is_thread_root(struct code_index *index, uint64_t pc)
{
    enum { LONGEST_START = 80 };
    if (pc - target_auxv(index->process->target, AT_ENTRY) < LONGEST_START)
        return true;
    uint8_t buffer[128];
    size_t size = MIN(index->machine->after_clone, sizeof(buffer));
    struct span code = code_index_read(index, pc - size, buffer, size);
    struct code_pattern call = index->machine->system_call;
    return memmem(code.bytes, code.size, call.bytes, call.size) != NULL;
}

bool code_index_calls_switch(struct code_index *index, uint64_t return_address)
{
    const struct code_word *word = code_index_word(index, return_address);
    return word && word->parks && word->parks->start == word->call.target;
}

static uint64_t rotate_left(uint64_t value, unsigned bits)
{
    return value << (bits & 63) | value >> (-bits & 63);
}

static uint64_t mangle(const struct code_index *index, uint64_t pointer)
{
    return rotate_left(pointer ^ index->pointer_guard, index->machine->mangle_rotation);
}

uint64_t code_index_demangle(const struct code_index *index, uint64_t stored)
{
    return rotate_left(stored, -index->machine->mangle_rotation) ^ index->pointer_guard;
}

struct word_filter code_index_mangled_filter(const struct code_index *index)
{
    // A pointer's top bits are zero, so they come out the same in every mangled one.
    uint64_t mask = rotate_left(UINT64_MAX << ADDRESS_BITS, index->machine->mangle_rotation);
    return (struct word_filter){mask, {mangle(index, 0) & mask}, {1}};
}
