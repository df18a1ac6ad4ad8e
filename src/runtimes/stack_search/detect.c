#include "runtimes/stack_search/detect.h"

#include "base/text.h"
#include "modules/libc.h"

#include <dwarf.h>

/* In bytes of files that are touched. */
#define BUDGET (4 * MIB)
#define WHOLE_PROGRAM (1 * MIB)
#define WHOLE_LIBRARY (64 * KIB)
/* Libraries are linked last, libc among them. */
#define LINKED_LAST (1 * MIB)
#define LONGEST_GAP (16 * KIB)
#define SHORTEST_SWITCH 24
#define MAX_IMPORTS 20000
#define BYTES_PER_FUNCTION 40

/* These have the means to switch stacks, or are in every process, and start no fibers. */
static const char *const plain_libraries[] = {
    "libcrypto", "libssl.so", "libasan.so", "libtsan.so",
    "libunwind", "libjvm.so", "libicu",     "libnode.so",
};

struct inspection {
    const struct switch_machine *machine;
    struct module *module;
    size_t budget;
};

static bool spend(struct inspection *inspection, size_t bytes)
{
    if (bytes > inspection->budget)
        return false;
    inspection->budget -= bytes;
    return true;
}

static bool imports_makecontext(const struct elf_file *file)
{
    static const char wanted[] = "makecontext";
    struct span symbols = elf_file_section(file, ".dynsym");
    struct span names = elf_file_section(file, ".dynstr");
    struct span hash = elf_file_section(file, ".gnu.hash");
    // Imports come before the first symbol that is hashed.
    uint32_t count = MAX_IMPORTS;
    if (hash.size >= 2 * sizeof(count))
        memcpy(&count, hash.bytes + sizeof(count), sizeof(count));
    if (count <= 1)
        count = MAX_IMPORTS;
    for (size_t i = 0; i < MIN(count, symbols.size / sizeof(Elf64_Sym)); i++) {
        Elf64_Sym symbol;
        memcpy(&symbol, symbols.bytes + i * sizeof(symbol), sizeof(symbol));
        if (symbol.st_shndx == SHN_UNDEF && symbol.st_name + sizeof(wanted) <= names.size &&
            memcmp(names.bytes + symbol.st_name, wanted, sizeof(wanted)) == 0)
            return true;
    }
    return false;
}

static bool has_switch_between(struct inspection *inspection, struct span text, uint64_t start,
                               uint64_t end)
{
    start = MAX(start, text.start);
    end = MIN(end, text.start + text.size);
    if (end < start + SHORTEST_SWITCH || !spend(inspection, end - start))
        return false;
    struct span code = {start, end - start, text.bytes + (start - text.start)};
    return inspection->machine->contains_switch(code);
}

static int32_t int32_at(struct span span, size_t offset)
{
    int32_t value = 0;
    if (offset < span.size && sizeof(value) <= span.size - offset)
        memcpy(&value, span.bytes + offset, sizeof(value));
    return value;
}

static bool has_switch_in_gap(struct inspection *inspection, struct span text, uint64_t start,
                              uint64_t end)
{
    return end >= start + SHORTEST_SWITCH && end - start <= LONGEST_GAP &&
           has_switch_between(inspection, text, start, end);
}

/* The code that the record at this offset of .eh_frame covers, in the encoding that all use. */
static inline struct address_range covered_by(struct span frames, size_t offset)
{
    enum { START_FIELD = 8, SIZE_FIELD = 12 };
    uint64_t start = frames.start + offset + START_FIELD + int32_at(frames, offset + START_FIELD);
    return (struct address_range){start, start + (uint32_t)int32_at(frames, offset + SIZE_FIELD)};
}

/* Without an index, as in a static program: the records are in the order of linking. */
static bool has_switch_between_records(struct inspection *inspection, struct span text,
                                       struct span frames)
{
    uint64_t reached = text.start;
    for (size_t at = 0; int32_at(frames, at) > 0; at += 4 + (size_t)int32_at(frames, at)) {
        struct address_range code = covered_by(frames, at);
        bool is_function = int32_at(frames, at + 4) != 0 && code.start - text.start < text.size;
        if (!spend(inspection, BYTES_PER_FUNCTION))
            return false;
        if (is_function && has_switch_in_gap(inspection, text, reached, code.start))
            return true;
        reached = is_function ? MAX(reached, code.end) : reached;
    }
    return false;
}

/*
 * A switch routine is written in assembly, nearly always without unwind rules. The code that has
 * none is a small part of a program, and the rules tell where that is.
 */
static bool has_switch_without_rules(struct inspection *inspection, struct span text)
{
    enum { TABLE_ENCODING = 3, COUNT = 8, TABLE = 12, ROW = 8, AHEAD = 24 };
    struct span index = elf_file_section(inspection->module->file, ".eh_frame_hdr");
    struct span frames = elf_file_section(inspection->module->file, ".eh_frame");
    if (index.size < TABLE || index.bytes[TABLE_ENCODING] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return has_switch_between_records(inspection, text, frames);

    // From the end, where the libraries are.
    uint64_t next = text.start + text.size;
    for (size_t row = MIN((uint32_t)int32_at(index, COUNT), (index.size - TABLE) / ROW);
         row-- > 0;) {
        uint64_t record = index.start + int32_at(index, TABLE + row * ROW + 4);
        uint64_t soon = index.start + int32_at(index, TABLE + (row - MIN(row, AHEAD)) * ROW + 4);
        if (soon - frames.start < frames.size)
            __builtin_prefetch(frames.bytes + (soon - frames.start));
        struct address_range code = covered_by(frames, record - frames.start);
        if (!spend(inspection, BYTES_PER_FUNCTION))
            return false;
        if (has_switch_in_gap(inspection, text, code.end, next))
            return true;
        next = code.start;
    }
    return has_switch_in_gap(inspection, text, text.start, next);
}

/* A static program that calls makecontext has its entry marker, if not swapcontext. */
static bool has_makecontext(const struct inspection *inspection, struct span text)
{
    size_t size = MIN(text.size, LINKED_LAST);
    for (const struct known_entry *row = inspection->machine->entries; row->family; row++)
        if (row->unstarted && !row->start.mask && size &&
            memmem(text.bytes + text.size - size, size, row->start.bytes, row->start.size))
            return true;
    return false;
}

static bool has_switch(struct inspection *inspection)
{
    const struct module *module = inspection->module;
    struct span text = elf_file_section(module->file, ".text");
    uint64_t end = text.start + text.size;
    bool is_static = module->is_executable && elf_file_section(module->file, ".interp").size == 0;
    if (is_static && has_makecontext(inspection, text))
        return true;
    if (text.size <= (module->is_executable ? WHOLE_PROGRAM : WHOLE_LIBRARY))
        return has_switch_between(inspection, text, text.start, end);
    return (is_static && has_switch_between(inspection, text, end - LINKED_LAST, end)) ||
           has_switch_without_rules(inspection, text);
}

static bool can_switch(struct inspection *inspection)
{
    // OpenSSL imports makecontext for engines that almost nobody has, and is linked into much.
    return (imports_makecontext(inspection->module->file) &&
            !module_find_export(inspection->module, "ASYNC_start_job", NULL)) ||
           (spend(inspection, 64 * KIB) && has_switch(inspection));
}

static bool is_plain(struct module *module)
{
    // Node.js is libnode.so by another name. Its add-ons are modules of their own.
    struct symbol_match match;
    if (module->is_executable)
        return module_find_export(module, "node_module_register", &match);
    for (size_t i = 0; i < ARRAY_SIZE(plain_libraries); i++)
        if (starts_with(path_basename(module->path), plain_libraries[i]))
            return true;
    return is_toolchain_file(module->path);
}

/* The budget goes to the program first, and to the system's libraries last. */
static int rank(const struct module *module)
{
    if (module->is_executable)
        return 0;
    return starts_with(module->path, "/usr/lib") || starts_with(module->path, "/lib") ? 2 : 1;
}

bool modules_can_switch_stacks(const struct switch_machine *machine,
                               const struct module_set *modules)
{
    // A large program can use up the budget before Boost.Context's library has its turn.
    struct symbol_match match;
    if (module_set_find_export(modules, "jump_fcontext", &match))
        return true;
    struct inspection inspection = {.machine = machine, .budget = BUDGET};
    for (int turn = 0; turn <= 2; turn++) {
        VECTOR_EACH (module, &modules->loaded) {
            if (rank(*module) != turn || !(*module)->file || is_plain(*module))
                continue;
            inspection.module = *module;
            IN_MODULE (*module, GUARD_FILE)
                if (can_switch(&inspection))
                    return true;
        }
    }
    return false;
}
