/*
 * The input is machine code, for every architecture's decoders. To the unwinder it is also the
 * stack, so that frames are inferred from code that has no unwind tables.
 */
#include "support/fuzz.h"

#include "base/clock.h"
#include "runtimes/hotspot/machine/abi.h"
#include "runtimes/stack_search/machine/machine.h"
#include "unwind/shape.h"
#include "unwind/unwinder.h"

#define MOST_FRAMES 8
#define STACK_BASE UINT64_C(0x7ff000000000)

static void match_patterns(const struct arch *arch, struct span code, uint64_t pc)
{
    struct span before = {code.start, pc - code.start, code.bytes};
    struct span after = {pc, code.size - before.size, code.bytes + before.size};
    struct instruction instruction;
    if (arch->decode(code, pc, &instruction))
        REQUIRE(instruction.length && instruction.length <= after.size);
    arch->call_before(before);
    arch->stub_jump(after);
    arch->stub_depth(code, pc);
    arch->clone_position(code, pc);
    arch->is_sigreturn(after);
}

static void read_kernel_records(const struct arch *arch, struct span bytes, uint64_t pc)
{
    struct cpu_state cpu = {0};
    arch->find_interrupted_sp(bytes);
    arch->decode_signal_frame(bytes, &cpu.registers);
    arch->decode_cpu_state(bytes.bytes, bytes.size, &cpu);
    cpu.registers.pc = pc;
    if (arch->recover_syscall)
        arch->recover_syscall(bytes, &cpu);
}

static bool read_switch(const struct switch_machine *machine, struct span code)
{
    machine->contains_switch(code);
    size_t previous = 0;
    for (struct jump jump; (jump = machine->next_jump(code, previous)).to.kind;
         previous = jump.next)
        REQUIRE(jump.next > previous);
    struct switch_routine routine = {0};
    if (!machine->decode_switch(code, &routine))
        return false;
    REQUIRE(routine.step_count <= MAX_SWITCH_STEPS);
    return true;
}

/* Random words would never point anywhere. So each byte gives one: to the code or the stack. */
static struct span stack_from(struct span code)
{
    uint64_t *words = xcalloc(code.size, sizeof(*words));
    for (size_t i = 0; i < code.size; i++) {
        size_t choice = code.bytes[code.size - 1 - i];
        words[i] =
            choice & 128 ? STACK_BASE + (i + choice % 128) * sizeof(*words) : code.start + choice;
    }
    return (struct span){STACK_BASE, code.size * sizeof(*words), (const uint8_t *)words};
}

static void walk(const struct arch *arch, struct span code, uint64_t pc, unsigned choices)
{
    struct input_memory input = fuzz_memory(code.bytes, code.size);
    struct span stack = stack_from(code);
    struct mapping mappings[] = {
        {code.start, code.start + code.size, .readable = true, .executable = true, .path = ""},
        {stack.start, stack.start + stack.size, .readable = true, .writable = true, .path = ""},
    };
    struct maps maps = {.list = {mappings, ARRAY_SIZE(mappings)}};
    struct unwind_world world = {
        arch,          &maps,      &(struct module_set){0}, &(struct code_sources){0},
        &input.memory, NO_DEADLINE};
    struct unwind_request request = {
        .start = {.registers.pc = pc, .exact_pc = choices & 1},
        .stack = &input.memory,
        .window = stack,
        .max_frames = MOST_FRAMES,
    };
    for (unsigned number = 0; number < arch->register_count && choices & 2; number++)
        if (number != arch->pc)
            register_set(&request.start.registers, number, code.start + code.bytes[0]);
    if (choices & 4)
        register_set(&request.start.registers, arch->fp, STACK_BASE + 16);
    register_set(&request.start.registers, arch->sp, STACK_BASE);

    struct unwinder *unwinder = unwinder_new(&world);
    struct trace trace = {0};
    unwind(unwinder, &request, &trace);
    REQUIRE(trace.frames.count);
    vector_free(&trace.frames);
    unwinder_free(unwinder);
    free((void *)stack.bytes);
}

/* The first byte holds the choices, and the second the pc. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 3)
        return 0;
    const struct arch *arch = data[0] & 8 ? &arch_aarch64 : &arch_x86_64;
    struct span code = {FUZZ_BASE, size - 2, data + 2};
    uint64_t pc = code.start + data[1] % (code.size + 1);
    match_patterns(arch, code, pc);
    read_kernel_records(arch, code, pc);
    walk(arch, code, pc, data[0]);

    struct frame_shape shape;
    bool has_shape = shape_from_entry(arch, code, pc, data[0] & 1, &shape);
    has_shape &= shape_from_return(arch, code, pc, data[0] & 1, &shape);
    struct input_memory input = fuzz_memory(code.bytes, code.size);
    hotspot_abi_for(arch)->measure(
        &input.memory,
        &(struct compiled_frame){pc, data[0] & 1, data[0] & 2, code.start + data[0], 64});
    if (read_switch(switch_machine_for(arch), code) || has_shape)
        fuzz_understood();
    return 0;
}
