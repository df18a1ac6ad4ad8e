/*
 * The input is an ELF file: a JIT's object if it is relocatable, and else a loaded library. What
 * follows SEPARATOR is any other file that is sought for it: a debug file, .dwo or .dwp.
 */
#include "support/fuzz.h"

#include "base/clock.h"
#include "base/file.h"
#include "remote/dwarf_layout.h"
#include "runtimes/gdb_jit/objects.h"
#include "runtimes/published/registry_notes.h"
#include "symbolize/symbolize.h"

#include <errno.h>
#include <fcntl.h>

#define SEPARATOR "--next file--"
#define LIBRARY "/sample.so"
#define ADDRESSES 8
#define ADDRESS_STEP 9
#define WINDOW 16

/* In the header's padding. */
enum { CHOICE_AT = EI_PAD, ONLY_IN_MEMORY = 1 };

static struct span first, second;
static struct input_memory loaded;
static struct mapping mapping;

static int open_nothing(bool exists)
{
    errno = ENOENT;
    return exists ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
}

REPLACE(target_open_mapped_file, open_library);
REPLACE(file_open_regular, open_other_file);
REPLACE(target_read_maps, read_maps);
REPLACE(elf_file_open, open_copy);

int open_library(struct target *target, const struct mapping *wanted, bool may_be_leased)
{
    (void)may_be_leased;
    (void)target;
    (void)wanted;
    return open_nothing(!(first.bytes[CHOICE_AT] & ONLY_IN_MEMORY));
}

int open_other_file(int directory, const char *path)
{
    (void)directory;
    (void)path;
    return open_nothing(second.size);
}

struct error *read_maps(struct target *target, struct maps *maps)
{
    (void)target;
    vector_push(&maps->list, mapping);
    return NULL;
}

static uint8_t *copy_of(struct span file)
{
    return memcpy(xmalloc(file.size), file.bytes, file.size);
}

/* ASan sees past the end of a copy, but not past that of a mapped file. */
struct error *open_copy(int fd, const char *path, struct elf_file **file)
{
    close(fd);
    struct span contents = same_string(path, LIBRARY) ? first : second;
    return elf_file_from_image(copy_of(contents), contents.size, path, file);
}

/* Whether an inlined call was named. */
static bool ask_source(struct code_source *source, uint64_t start)
{
    bool is_inlined = false;
    struct arena arena = {0};
    for (uint64_t i = 0; i < ADDRESSES; i++) {
        struct unwind_rule rule;
        struct code_names names = {.arena = &arena};
        source->rule(source, start + i * ADDRESS_STEP, false, &arena, &rule);
        source->name(source, start + i * ADDRESS_STEP, &names);
        is_inlined |= names.chain.count > 1;
        vector_free(&names.chain);
    }
    arena_free(&arena);
    return is_inlined;
}

struct library {
    struct code_source source;
    struct module *module;
};

static bool rule_in_library(struct code_source *self, uint64_t address, bool exact_pc,
                            struct arena *arena, struct unwind_rule *rule)
{
    (void)exact_pc;
    struct module *module = CONTAINER_OF(self, struct library, source)->module;
    struct symbol_match match;
    uint8_t code[32];
    module_function_at(module, address, &match);
    module_read(module, address, code, sizeof(code));
    return module_unwind_rule(module, address, arena, rule);
}

static bool name_in_library(struct code_source *self, uint64_t address, struct code_names *names)
{
    return symbolize_in_module(CONTAINER_OF(self, struct library, source)->module, address, names);
}

static bool ask_module(struct module *module, uint64_t start)
{
    static const struct field fields[] = {
        {"record", ""}, {"record", "none|inner.bits"}, {"alias", "either"}};
    struct layout layout;
    struct symbol_match match;
    module_find_symbol(module, "entry", &match);
    module_find_symbol(module, "missing", &match);
    layout_from_dwarf(&layout, fields, ARRAY_SIZE(fields), module);
    struct library library = {{.rule = rule_in_library, .name = name_in_library}, module};
    return ask_source(&library.source, start);
}

static size_t read_loaded(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    (void)self;
    return loaded.memory.read(&loaded.memory, address, buffer, size);
}

static bool read_library(struct target *target, const Elf64_Ehdr *header)
{
    mapping = (struct mapping){FUZZ_BASE,        FUZZ_BASE + first.size, .inode = 1,
                               .readable = true, .executable = true,     .path = LIBRARY};
    struct maps maps = {.list = {&mapping, 1}};
    struct debug_search search = {.root_dir = -1, .deadline = NO_DEADLINE};
    struct module_set modules = {0};
    struct warnings warnings = {0};
    module_set_update(&modules, target, &maps, &search, NULL, &warnings);
    bool is_inlined =
        modules.loaded.count && ask_module(modules.loaded.items[0], FUZZ_BASE + header->e_entry);
    AUTO_OWNER(struct registry_roots, addresses) roots = {0};
    registry_roots_find(&modules, &roots);
    module_set_free(&modules);
    warnings_free(&warnings);
    return is_inlined;
}

static uint64_t find_object(struct jit_objects *self, uint64_t address)
{
    (void)self;
    (void)address;
    return FUZZ_BASE;
}

static uint8_t *read_object(struct jit_objects *self, uint64_t key, size_t *size)
{
    *size = first.size;
    return jit_object_read(&self->process->target->memory, key, first.size);
}

static bool read_jit_object(struct target *target)
{
    struct warnings warnings = {0};
    struct process process = {
        .target = target, .modules = &(struct module_set){0}, .warnings = &warnings};
    struct jit_objects objects = {{.rule = jit_objects_rule, .name = jit_objects_name},
                                  &process,
                                  "jit",
                                  find_object,
                                  read_object};
    AUTO_OWNER(struct code_ranges, list) ranges = {0};
    jit_object_ranges(&target->memory, FUZZ_BASE, first.size, &ranges);
    bool is_inlined =
        ask_source(&objects.source, ranges.list.count ? ranges.list.items[0].start : 0);
    jit_objects_free(&objects);
    warnings_free(&warnings);
    return is_inlined;
}

/* To insert or erase a byte breaks every offset after it. So, as a rule, nothing moves. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (size < WINDOW || rand_r(&seed) % 16 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    size_t length = 1 + rand_r(&seed) % WINDOW;
    LLVMFuzzerMutate(data + rand_r(&seed) % (size - length + 1), length, length);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *separator = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
    first = (struct span){0, separator ? (size_t)(separator - data) : size, data};
    size_t second_at = separator ? first.size + strlen(SEPARATOR) : size;
    second = (struct span){0, size - second_at, data + second_at};
    loaded = fuzz_memory(first.bytes, first.size);

    struct target target = closed_target;
    target.memory.read = read_loaded;
    target.arch = &arch_x86_64;
    Elf64_Ehdr header;
    if (memory_read(&target.memory, FUZZ_BASE, &header, sizeof(header)) &&
        (header.e_type == ET_REL ? read_jit_object(&target) : read_library(&target, &header)))
        fuzz_understood();
    return 0;
}
