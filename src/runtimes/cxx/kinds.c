/*
 * No debug information says where a coroutine has stopped. But it stores a number in its frame
 * before it does, and the line of that instruction is the await's.
 */
#include "runtimes/cxx/kinds.h"

#include "base/text.h"
#include "symbolize/demangle.h"
#include "symbolize/symbolize.h"

#define GCC_RESUME ".Frame.actor"
#define CLANG_RESUME ".resume"
#define LONGEST_CODE MIB
#define FIRST_OWN_BYTE 16

/* Few symbols have a dot, and memchr is several times as fast as memmem. */
static bool names_a_coroutine(struct span names)
{
    const char *end = (const char *)names.bytes + names.size;
    for (const char *dot = (const char *)names.bytes; (dot = memchr(dot, '.', end - dot)); dot++) {
        size_t left = (size_t)(end - dot);
        if ((left >= sizeof(GCC_RESUME) && !memcmp(dot, GCC_RESUME, sizeof(GCC_RESUME))) ||
            (left >= sizeof(CLANG_RESUME) && !memcmp(dot, CLANG_RESUME, sizeof(CLANG_RESUME))))
            return true;
    }
    return false;
}

bool module_may_have_coroutines(struct module *module)
{
    static const char key;
    const bool *known = module_recall(module, &key);
    if (known)
        return *known;
    bool may = false;
    IN_MODULE (module, GUARD_FILE) {
        struct span names =
            module->file ? elf_file_section(module->file, ".strtab") : (struct span){0};
        // Opening every library's debug file would cost more than the rest of a small dump.
        may = names.size ? names_a_coroutine(names) : module->is_executable;
        module_remember(module, &key, &may, sizeof(may));
    }
    return may;
}

struct adding {
    struct coroutine_kinds *kinds;
    struct module *module;
};

static void add_kind(void *context, const char *name, struct symbol_match symbol)
{
    struct adding *adding = context;
    bool is_gccs = ends_with(name, GCC_RESUME);
    if (!starts_with(name, "_Z") || !(is_gccs || ends_with(name, CLANG_RESUME)))
        return;
    struct arena *arena = &adding->kinds->arena;
    struct coroutine_kind kind = {adding->module,
                                  arena_strdup(arena, name),
                                  {symbol.address, symbol.address + symbol.size},
                                  is_gccs};
    hash_map_put(&adding->kinds->by_resume, symbol.address,
                 (uintptr_t)arena_copy(arena, &kind, sizeof(kind)));
}

void coroutine_kinds_add(struct coroutine_kinds *kinds, struct module *module)
{
    module_each_function(module, add_kind, &(struct adding){kinds, module});
}

void coroutine_kinds_free(struct coroutine_kinds *kinds)
{
    hash_map_free(&kinds->by_resume);
    hash_map_free(&kinds->homes);
    hash_map_free(&kinds->frames);
    arena_free(&kinds->arena);
}

enum frame_home coroutine_home(struct coroutine_kinds *kinds, const struct coroutine_kind *kind,
                               uint64_t destroy)
{
    if (!module_holds(kind->module, destroy))
        return NO_FRAME;
    const uint64_t *known = hash_map_find(&kinds->homes, destroy);
    if (known)
        return *known;
    // A linker may have folded it with another kind's.
    struct symbol_match match;
    const char *symbol = module_symbol_at(kind->module, destroy, &kinds->arena, &match);
    enum frame_home home = !symbol || match.address != destroy ? NO_FRAME
                           : strstr(symbol, ".destroy")        ? OWN_BLOCK
                           : strstr(symbol, ".cleanup")        ? IN_CALLER
                                                               : NO_FRAME;
    hash_map_put(&kinds->homes, destroy, home);
    return home;
}

/* gcc gives the function a parameter whose type is named after the coroutine's own symbol. */
static struct span own_symbol(const struct coroutine_kind *kind)
{
    const char *start = kind->symbol, *end = strchr(start, '.');
    for (const char *at = end;
         kind->is_gccs && (at = memrchr(kind->symbol, '_', at - kind->symbol));) {
        const char *digits = at;
        while (digits > kind->symbol && digits[-1] >= '0' && digits[-1] <= '9' &&
               strtoul(digits, NULL, 10) != (size_t)(end - at) + strlen(".Frame"))
            digits--;
        if (digits < at && strtoul(digits, NULL, 10) == (size_t)(end - at) + strlen(".Frame"))
            start = at;
    }
    return (struct span){.size = (size_t)(end - start), (const uint8_t *)start};
}

bool coroutine_owns(const struct coroutine_kind *kind, const char *symbol)
{
    struct span own = own_symbol(kind);
    return symbol && (starts_with(symbol, kind->symbol) ||
                      (strncmp(symbol, (const char *)own.bytes, own.size) == 0 &&
                       strchr(".", symbol[own.size])));
}

struct reading {
    struct coroutine_kind *kind;
    struct arena *arena;
    int64_t index;
    struct code_name place;
    bool is_ambiguous;
};

/* The outermost of an inlined chain is the coroutine itself. */
static struct code_name place_at(struct reading *reading, uint64_t address)
{
    struct code_names names = {reading->arena};
    symbolize_in_module(reading->kind->module, address, &names);
    struct code_name place = names.chain.count ? *vector_last(&names.chain) : (struct code_name){0};
    vector_free(&names.chain);
    return place;
}

static void note_store(struct reading *reading, uint64_t address)
{
    struct code_name place = place_at(reading, address);
    reading->is_ambiguous |= reading->place.line && place.line != reading->place.line;
    reading->place = place;
}

static struct span code_of(const struct coroutine_kind *kind, struct address_range code,
                           struct arena *arena)
{
    size_t size = kind->module->arch->decode ? MIN(code.end - code.start, LONGEST_CODE) : 0;
    uint8_t *bytes = arena_alloc(arena, size + 1);
    return (struct span){code.start, module_read(kind->module, code.start, bytes, size), bytes};
}

static bool could_be_index(const struct coroutine_kind *kind, struct small_move move)
{
    return move.size == (kind->is_gccs ? 2 : 1) && move.base != kind->module->arch->sp &&
           move.offset >= FIRST_OWN_BYTE;
}

/* The first thing that the function reads of its frame, at that width, is the number. */
static uint32_t find_index(const struct coroutine_kind *kind, struct arena *arena)
{
    struct span code = code_of(kind, kind->code, arena);
    struct instruction next;
    for (uint64_t at = code.start;
         code.size && kind->module->arch->decode(code, at, &next) && next.flow != FLOW_CALL;
         at = next.flow == FLOW_JUMP && next.target > at ? next.target : at + next.length)
        if (could_be_index(kind, next.small))
            return next.small.kind == SMALL_READ ? (uint32_t)next.small.offset : 0;
    return 0;
}

static void find_stores(struct reading *reading, struct address_range range)
{
    const struct coroutine_kind *kind = reading->kind;
    struct span code = code_of(kind, range, reading->arena);
    int64_t values[MAX_REGISTERS] = {0};
    uint32_t known = 0;
    struct instruction next;
    for (uint64_t at = code.start; code.size && kind->module->arch->decode(code, at, &next);
         at += next.length) {
        struct small_move move = next.small;
        if (could_be_index(kind, move) && move.kind == SMALL_STORE &&
            (uint32_t)move.offset == kind->index_offset &&
            (move.reg == NO_REGISTER ? move.value == reading->index
                                     : known >> move.reg & 1 && values[move.reg] == reading->index))
            note_store(reading, at);
        bool is_masked = move.kind == SMALL_AND && known >> move.reg & 1;
        known = next.flow == FLOW_NEXT ? known & ~next.clobbered : 0;
        if (move.kind == SMALL_VALUE || is_masked) {
            values[move.reg] = is_masked ? values[move.reg] & move.value : move.value;
            known |= 1U << move.reg;
        }
    }
}

const struct logical_frame *coroutine_place(struct coroutine_kinds *kinds,
                                            struct coroutine_kind *kind, struct memory *memory,
                                            uint64_t frame)
{
    struct reading reading = {kind, &kinds->arena};
    if (!kind->has_index)
        kind->index_offset = find_index(kind, &kinds->arena);
    kind->has_index = true;
    uint16_t index = 0;
    if (kind->index_offset)
        memory_read(memory, frame + kind->index_offset, &index, kind->is_gccs ? 2 : 1);
    // gcc makes the number odd to destroy it.
    if (kind->is_gccs && index % 2)
        return NULL;
    uint64_t key = kind->code.start ^ (uint64_t)index << 48;
    const struct logical_frame *known = hash_map_pointer(&kinds->frames, key);
    if (known)
        return known;
    reading.index = index;
    struct span own = own_symbol(kind);
    const char *symbol = arena_strndup(&kinds->arena, (const char *)own.bytes, own.size);
    struct code_name start = place_at(&reading, kind->code.start);
    struct symbol_match first_part;
    if (kind->index_offset && start.line)
        find_stores(&reading, kind->code);
    // clang runs it up to its first stop in the function that is called.
    if (kind->index_offset && start.line && !reading.place.line && !kind->is_gccs &&
        module_find_symbol(kind->module, symbol, &first_part))
        find_stores(&reading, (struct address_range){first_part.address,
                                                     first_part.address + first_part.size});
    bool has_line = reading.place.line && !reading.is_ambiguous;
    struct logical_frame place = {{demangle_name(&kinds->arena, symbol),
                                   has_line ? reading.place.file : start.file,
                                   has_line ? reading.place.line : 0},
                                  CXX_LABEL};
    known = arena_copy(&kinds->arena, &place, sizeof(place));
    hash_map_put(&kinds->frames, key, (uintptr_t)known);
    return known;
}
