/* The input is a whole Go module: its moduledata record and its tables. */
#include "support/fuzz.h"

#include "base/clock.h"
#include "runtimes/go/pclntab.h"

#define ADDRESSES 16

static struct input_memory input;

REPLACE(module_read, read_module);

size_t read_module(struct module *module, uint64_t address, void *buffer, size_t size)
{
    (void)module;
    return input.memory.read(&input.memory, address, buffer, size);
}

static size_t read_target(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    (void)self;
    return read_module(NULL, address, buffer, size);
}

/* Whether an inlined call was named there. */
static bool name_address(const struct go_image *image, uint64_t address)
{
    struct go_function function;
    if (!go_function_at(image, address, &function))
        return false;
    go_wrapped_function(&function);
    struct arena arena = {0};
    struct code_names names = {.arena = &arena};
    bool is_named = go_names_at(&function, address, &names);
    REQUIRE(is_named == (names.chain.count > 0));
    bool is_inlined = names.chain.count > 1 && names.chain.items[0].file;
    vector_free(&names.chain);
    arena_free(&arena);
    return is_inlined;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = fuzz_memory(data, size);
    struct module module = {.start = FUZZ_BASE, .end = FUZZ_BASE + size};
    struct mapping mapping = {module.start, module.end, .inode = 1, .writable = true, .path = ""};
    struct maps maps = {.list = {.items = &mapping, .count = 1}};
    struct target target = {.memory = {read_target}};
    struct process process = {.target = &target, .maps = &maps, .deadline = NO_DEADLINE};
    struct go_image image;
    if (!go_image_find(&process, &module, &image))
        return 0;

    bool is_inlined = false;
    for (uint64_t i = 0; i < ADDRESSES; i++)
        is_inlined |= name_address(&image, image.first_pc + i * i);
    struct go_function function;
    if (go_function_named(&image, "main.main", &function) && is_inlined)
        fuzz_understood();
    return 0;
}
