/* The input is a .NET assembly. Its end is also read as a method's unwind data. */
#include "support/fuzz.h"

#include "runtimes/dotnet/machine/abi.h"
#include "runtimes/dotnet/metadata.h"
#include "runtimes/dotnet/pe_image.h"

#include <string.h>

#define ROWS 4
#define UNWIND_DATA_SIZE 64

/* Whether a method was named. */
static bool read_names(struct memory *memory, const struct pe_image *image)
{
    struct address_range root;
    struct metadata metadata;
    if (!pe_image_find_metadata(memory, image, &root) || !metadata_open(&metadata, memory, root))
        return false;
    char name[METADATA_MAX_NAME];
    REQUIRE(!metadata_assembly_name(&metadata, name) || strlen(name) < sizeof(name));
    bool is_named = false;
    for (uint32_t row = 0; row < ROWS; row++) {
        struct metadata_type type;
        if (metadata_type(&metadata, row, &type))
            REQUIRE(strlen(type.name) < sizeof(name) && strlen(type.namespace) < sizeof(name));
        for (uint32_t method = 0; method < ROWS; method++)
            is_named |= metadata_method_name(&metadata, row, method, name);
    }
    return is_named;
}

static void read_unwind_data(struct memory *memory, uint64_t end)
{
    struct clr_code code = {CLR_METHOD, 1, end - UNWIND_DATA_SIZE, end, end - UNWIND_DATA_SIZE};
    struct arena arena = {0};
    struct unwind_rule rule;
    for (uint64_t address = code.start; address < code.end; address += UNWIND_DATA_SIZE / 4) {
        clr_abi_x86_64.unwind_rule(memory, &code, address, false, &arena, &rule);
        clr_abi_x86_64.unwind_rule(memory, &code, address, true, &arena, &rule);
    }
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input_memory input = fuzz_memory(data, size);
    read_unwind_data(&input.memory, FUZZ_BASE + size);
    read_names(&input.memory, &(struct pe_image){FUZZ_BASE, (uint32_t)size, true});
    if (read_names(&input.memory, &(struct pe_image){FUZZ_BASE, (uint32_t)size, false}))
        fuzz_understood();
    return 0;
}
