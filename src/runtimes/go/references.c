#include "runtimes/go/references.h"

#include "runtimes/go/pclntab.h"
#include "runtimes/go/reflection.h"

#define LONGEST_FUNCTION (16 * KIB)

void go_add_references(const struct go_image *image, const char *name, struct go_references *to)
{
    struct go_function function;
    if (!go_function_named(image, name, &function))
        return;
    AUTO_FREE(uint8_t) bytes = xmalloc(LONGEST_FUNCTION);
    struct span code = go_function_code(&function, bytes, LONGEST_FUNCTION);
    struct instruction instruction;
    struct registers pages = {0};
    for (uint64_t at = code.start; image->module->arch->decode(code, at, &instruction);
         at += instruction.length) {
        uint64_t address = instruction_reference(&pages, &instruction);
        if (address)
            vector_push(&to->addresses, address);
        if (address && instruction.move.has_second)
            vector_push(&to->addresses, address + sizeof(address));
    }
}

bool go_layout_of_type(const struct go_image *image, const char *allocator, struct memory *live,
                       const struct field *fields, size_t count, struct layout *layout)
{
    AUTO_OWNER(struct go_references, addresses) references = {0};
    go_add_references(image, allocator, &references);
    VECTOR_EACH (address, &references.addresses)
        if (layout_from_reflection(layout, fields, count, live, *address))
            return true;
    return false;
}
