#include "runtimes/rust/cleanups.h"

#include "modules/cfi.h"
#include "unwind/calls.h"

#define MOST_STEPS 2000
#define MOST_NESTED_CALLS 4
#define LONGEST_INSTRUCTION 16
/* An RwLock is its state and a word for writers to wait on. All these bits mean a writer has it. */
#define LOCK_SIZE 8
#define WRITE_LOCKED 0x3fffffff

struct emulation {
    const struct frame_view *view;
    struct module *module;
    size_t thread;
    struct rust_guards *guards;
    struct hash_map touched; /* by an atomic instruction */
    size_t steps;
    uint32_t never_known; /* of the frame's own registers */
    bool lacked_register;
};

struct path {
    uint64_t pc;
    struct registers registers;
};

static bool place_of(struct emulation *emulation, const struct registers *registers,
                     struct move move, uint64_t *place)
{
    *place = (uint64_t)move.amount;
    if (move.base == NO_REGISTER)
        return move.amount;
    emulation->lacked_register |= (emulation->never_known & ~registers->valid) >> move.base & 1;
    *place += registers->value[move.base];
    return register_known(registers, move.base);
}

static bool load(const struct emulation *emulation, uint64_t address, uint64_t *word)
{
    return memory_read_u64(emulation->view->stack, address, word) ||
           memory_read_u64(emulation->view->reader->live, address, word);
}

/* Only the first counts: a destructor may take a lock and release it again. */
static void note_atomic(struct emulation *emulation, uint64_t lock, enum move_kind kind)
{
    uint64_t state;
    if (hash_map_find(&emulation->touched, lock) || !load(emulation, lock, &state))
        return;
    hash_map_put(&emulation->touched, lock, 0);
    vector_push(&emulation->guards->list,
                (struct rust_guard){{lock, lock + (kind == MOVE_ATOMIC ? LOCK_SIZE : 1)},
                                    emulation->thread,
                                    (state & WRITE_LOCKED) != WRITE_LOCKED,
                                    .mode_is_a_guess = true,
                                    .may_be_taking = kind == MOVE_COMPARE});
}

static void apply(struct emulation *emulation, struct registers *registers,
                  const struct instruction *instruction)
{
    const struct arch *arch = emulation->module->arch;
    struct move move = instruction->move;
    uint64_t value = 0;
    bool is_known = move.kind != MOVE_NONE && move.kind != MOVE_STORE && move.kind != MOVE_OTHER &&
                    place_of(emulation, registers, move, &value);
    if (is_known && (move.kind == MOVE_ATOMIC || move.kind == MOVE_COMPARE))
        note_atomic(emulation, value, move.kind);
    registers->valid &= ~instruction->clobbered;
    uint64_t second;
    if (is_known && move.has_second && load(emulation, value + sizeof(value), &second))
        register_set(registers, move.second, second);
    if (is_known &&
        (move.kind == MOVE_VALUE || (move.kind == MOVE_LOAD && load(emulation, value, &value))))
        register_set(registers, move.reg, value);
    if (instruction->effect != EFFECT_NONE)
        register_forget(registers, arch->sp);
}

static bool follow(struct emulation *emulation, struct path first, int depth);

/* Whether it may return. */
static bool follow_call(struct emulation *emulation, const struct instruction *call,
                        struct path path, int depth)
{
    path.pc = call->target;
    if (!path.pc && !(call->referenced && load(emulation, call->referenced, &path.pc)))
        return true;
    path.pc = resolve_stub(emulation->view->reader->unwinder, path.pc);
    struct module *module = module_set_find(emulation->view->reader->modules, path.pc);
    struct symbol_match resume;
    if (module && module_find_export(module, "_Unwind_Resume", &resume) &&
        resume.address == path.pc)
        return false;
    register_forget(&path.registers, emulation->module->arch->sp);
    return module != emulation->module || depth == MOST_NESTED_CALLS ||
           follow(emulation, path, depth + 1);
}

/* Takes both ways at each branch. Returns whether any leads out of the function. */
static bool follow(struct emulation *emulation, struct path first, int depth)
{
    const struct arch *arch = emulation->module->arch;
    AUTO_VECTOR(struct path) paths = {0};
    struct hash_map visited = {0};
    bool returns = false;
    vector_push(&paths, first);
    while (paths.count && emulation->steps++ < MOST_STEPS) {
        struct path path = paths.items[--paths.count];
        uint8_t bytes[LONGEST_INSTRUCTION];
        struct span code = {path.pc, module_read(emulation->module, path.pc, bytes, sizeof(bytes)),
                            bytes};
        struct instruction instruction;
        if (hash_map_find(&visited, path.pc) || !arch->decode(code, path.pc, &instruction))
            continue;
        hash_map_put(&visited, path.pc, 0);
        apply(emulation, &path.registers, &instruction);
        enum flow flow = instruction.flow;
        returns |= flow == FLOW_RETURN || flow == FLOW_JUMP_SLOT || flow == FLOW_JUMP_INDIRECT;
        if (flow == FLOW_BRANCH || flow == FLOW_JUMP)
            vector_push(&paths, (struct path){instruction.target, path.registers});
        if (flow == FLOW_CALL && !follow_call(emulation, &instruction, path, depth))
            continue;
        if (flow == FLOW_CALL)
            path.registers.valid &= arch->callee_saved | 1U << arch->sp;
        if (flow == FLOW_CALL || flow == FLOW_NEXT || flow == FLOW_BRANCH)
            vector_push(&paths, (struct path){path.pc + instruction.length, path.registers});
    }
    hash_map_free(&visited);
    return returns;
}

bool rust_find_cleanups(struct frame_view view, size_t thread, struct rust_guards *guards)
{
    struct emulation emulation = {&view, .thread = thread, guards};
    VECTOR_EACH (frame, &view.trace->frames) {
        uint64_t address = trace_frame_address(frame), pad = 0;
        struct module *module = emulation.module = module_set_find(view.reader->modules, address);
        if (!module || !module->file || frame->exact_pc || !frame->registers)
            continue;
        IN_MODULE (module, GUARD_FILE)
            pad = cfi_landing_pad(module->file, address - module->bias);
        struct path path = {pad + module->bias, *unwinder_registers(view.reader->unwinder, frame)};
        path.registers.valid &= module->arch->callee_saved | 1U << module->arch->sp;
        emulation.never_known = module->arch->callee_saved & ~path.registers.valid;
        emulation.steps = 0;
        if (pad)
            follow(&emulation, path, 0);
    }
    hash_map_free(&emulation.touched);
    return !emulation.lacked_register;
}
