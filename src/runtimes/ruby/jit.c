#include "runtimes/ruby/jit.h"

#include "runtimes/ruby/calls.h"
#include "runtimes/ruby/machine/abi.h"
#include "unwind/code.h"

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
    const struct ruby_abi *abi = ruby_abi_for(jit->ruby->arch);
    struct registers caller = cursor->registers;
    for (unsigned attempt = 0; abi->leave_frame(stack, attempt, &caller);
         attempt++, caller = cursor->registers) {
        if (!module_holds(jit->ruby, caller.pc) ||
            unwinder_call_before(jit->unwinder, caller.pc).kind != CALL_INDIRECT)
            continue;
        hash_map_put(&jit->addresses, cursor->registers.pc - !cursor->exact_pc, 1);
        cursor->exact_pc = false;
        cursor->registers = caller;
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
