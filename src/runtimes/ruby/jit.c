#include "runtimes/ruby/jit.h"

#include "runtimes/ruby/calls.h"
#include "unwind/code.h"

#define WORD sizeof(uint64_t)
/* Around a call it may push some pairs of registers. */
#define MOST_PUSHED_PAIRS 4

/* What its entry pushes, from the lowest address: rbx, r12 and r13. */
static const unsigned saved_registers[] = {3, 12, 13};

static bool rule_at(struct code_source *self, uint64_t address, bool exact_pc, struct arena *arena,
                    struct unwind_rule *rule)
{
    (void)exact_pc, (void)arena;
    const struct ruby_jit *jit = CONTAINER_OF(self, struct ruby_jit, source);
    *rule = (struct unwind_rule){.kind = RULE_CUSTOM, .via = VIA_RUNTIME};
    return !module_set_find(jit->modules, address) && maps_is_code(jit->maps, address);
}

/* Nothing says whose generated code this is, so it must return to a call through a pointer. */
static enum step step(struct code_source *self, struct memory *stack, struct cursor *cursor)
{
    struct ruby_jit *jit = CONTAINER_OF(self, struct ruby_jit, source);
    const struct arch *arch = jit->ruby->arch;
    uint64_t words[ARRAY_SIZE(saved_registers) + 1], sp = cursor->registers.value[arch->sp];
    for (int pairs = 0; pairs <= MOST_PUSHED_PAIRS && memory_read(stack, sp, words, sizeof(words));
         pairs++, sp += 2 * WORD) {
        uint64_t pc = words[ARRAY_SIZE(saved_registers)];
        if (!module_holds(jit->ruby, pc) ||
            unwinder_call_before(jit->unwinder, pc).kind != CALL_INDIRECT)
            continue;
        hash_map_put(&jit->addresses, cursor->registers.pc - !cursor->exact_pc, 1);
        cursor->exact_pc = false;
        cursor->registers.pc = pc;
        cursor->registers.valid &= arch->callee_saved;
        register_set(&cursor->registers, arch->sp, sp + sizeof(words));
        for (size_t i = 0; i < ARRAY_SIZE(saved_registers); i++)
            register_set(&cursor->registers, saved_registers[i], words[i]);
        return STEP_DONE;
    }
    return STEP_NO_RULE;
}

/* Its methods are among the script's frames. */
static bool name_at(struct code_source *self, uint64_t address, struct code_names *names)
{
    if (!hash_map_find(&CONTAINER_OF(self, struct ruby_jit, source)->addresses, address))
        return false;
    names->origin = RUBY_LABEL;
    vector_push(&names->chain, (struct code_name){"(compiled code)", .plumbing = true});
    return true;
}

struct code_source *ruby_jit_init(struct ruby_jit *jit, const struct process *process,
                                  const struct module *ruby, struct unwinder *unwinder)
{
    *jit = (struct ruby_jit){{.rule = rule_at, .step = step, .name = name_at},
                             process->modules,
                             process->maps,
                             ruby,
                             unwinder};
    return &jit->source;
}

void ruby_jit_free(struct ruby_jit *jit)
{
    hash_map_free(&jit->addresses);
}
