/* The input is a DWARF expression as libdw hands it over, and also the stack that it reads. */
#include "support/fuzz.h"

#include "base/alloc.h"
#include "unwind/expression.h"
#include "unwind/walk.h"

#include <elf.h>

/* As long as a branch, so that branches can land on operations. */
#define OPERATION_LENGTH 3

struct __attribute__((packed)) operation {
    uint8_t atom;
    uint64_t number;
    int8_t number2;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t count = size / sizeof(struct operation);
    AUTO_FREE(Dwarf_Op) ops = xcalloc(MAX(count, 1), sizeof(*ops));
    for (size_t i = 0; i < count; i++) {
        const struct operation *given = (const struct operation *)data + i;
        ops[i] = (Dwarf_Op){given->atom, given->number, (Dwarf_Word)(int64_t)given->number2,
                            i * OPERATION_LENGTH};
    }

    struct input_memory stack = fuzz_memory(data, size);
    struct unwind_request request = {.stack = &stack.memory, .window = {FUZZ_BASE, size / 2, data}};
    struct walk walk = {.arch = arch_by_machine(EM_X86_64), .request = &request};
    struct location location = {LOCATION_VALUE_EXPRESSION, .ops = ops, .op_count = count};
    struct registers registers = {.pc = FUZZ_BASE};
    for (unsigned number = 0; number <= X86_64_R8; number++)
        register_set(&registers, number, FUZZ_BASE + number);

    uint64_t cfa = FUZZ_BASE, value;
    expression_evaluate(&walk, &location, &registers, &cfa, &value);
    if (expression_evaluate(&walk, &location, &registers, NULL, &value) == STEP_DONE)
        fuzz_understood();
    return 0;
}
