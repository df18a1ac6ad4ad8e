#include "capture/kernel_registers.h"

#include "base/guard.h"
#include "base/shared_library.h"

#include <bpf/btf.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>

#define TYPES_SIZE (16 * MIB)

/* union bpf_iter_link_info, whose `task` older headers lack. */
struct iterator_scope {
    uint32_t tid, pid, pid_fd, unused;
};

static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

/* The kernel knows an iterator by the number of a function in its own type information. */
static int find_task_iterator(void)
{
    const char *why;
    void *library = shared_library_open("libbpf.so.1", &why);
    __typeof__(btf__parse_raw) *parse = BUNDLED_FUNCTION(library, btf__parse_raw);
    __typeof__(btf__find_by_name_kind) *find = BUNDLED_FUNCTION(library, btf__find_by_name_kind);
    __typeof__(btf__free) *release = BUNDLED_FUNCTION(library, btf__free);
    struct btf *types = parse && find && release ? parse("/sys/kernel/btf/vmlinux") : NULL;
    if (!types)
        return -1;
    int id = find(types, "bpf_iter_task", BTF_KIND_FUNC);
    release(types);
    return id;
}

static int load(const struct bpf_insn *code, size_t count, enum bpf_prog_type type, int iterator)
{
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.prog_type = type;
    request.insns = (uintptr_t)code;
    request.insn_cnt = (uint32_t)count;
    // The kernel offers these helpers only to a program that says this.
    request.license = (uintptr_t) "Dual MIT/GPL";
    request.expected_attach_type = iterator ? BPF_TRACE_ITER : 0;
    request.attach_btf_id = (uint32_t)iterator;
    return bpf(BPF_PROG_LOAD, &request);
}

// clang-format off
#define LOAD(to, from, offset) {BPF_LDX | BPF_MEM | BPF_DW, to, from, offset, 0}
#define MOVE(to, from) {BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0}
#define SET(to, value) {BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, value}
#define ADD(to, value) {BPF_ALU64 | BPF_ADD | BPF_K, to, 0, 0, value}
#define SKIP_IF_ZERO(what, count) {BPF_JMP | BPF_JEQ | BPF_K, what, 0, count, 0}
#define CALL(helper) {BPF_JMP | BPF_CALL, 0, 0, 0, helper}
#define EXIT {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}
// clang-format on

int kernel_registers_open(const struct arch *arch)
{
    // Reading the types takes milliseconds, so first see whether we may load programs at all.
    const struct bpf_insn nothing[] = {SET(BPF_REG_0, 0), EXIT};
    AUTO_CLOSE int trial = load(nothing, ARRAY_SIZE(nothing), BPF_PROG_TYPE_RAW_TRACEPOINT, 0);
    int iterator = trial >= 0 && guard_has_room(TYPES_SIZE) ? find_task_iterator() : -1;

    enum { TASK_PT_REGS = 175 }; // a helper that older headers lack
    int size = (int)arch->kernel_saved_size;
    const struct bpf_insn write_registers[] = {
        LOAD(BPF_REG_6, BPF_REG_1, 0), // context->meta
        LOAD(BPF_REG_1, BPF_REG_1, 8), // context->task, which is NULL after the last
        SKIP_IF_ZERO(BPF_REG_1, 11),
        CALL(TASK_PT_REGS),
        MOVE(BPF_REG_7, BPF_REG_10), // a buffer on the stack
        ADD(BPF_REG_7, -size),
        MOVE(BPF_REG_1, BPF_REG_7),
        SET(BPF_REG_2, size),
        MOVE(BPF_REG_3, BPF_REG_0),
        CALL(BPF_FUNC_probe_read_kernel),
        LOAD(BPF_REG_1, BPF_REG_6, 0), // meta->seq
        MOVE(BPF_REG_2, BPF_REG_7),
        SET(BPF_REG_3, size),
        CALL(BPF_FUNC_seq_write),
        SET(BPF_REG_0, 0),
        EXIT,
    };
    return iterator > 0
               ? load(write_registers, ARRAY_SIZE(write_registers), BPF_PROG_TYPE_TRACING, iterator)
               : -1;
}

bool kernel_registers_read(int program, const struct arch *arch, pid_t tid,
                           struct registers *registers)
{
    struct iterator_scope scope = {.tid = (uint32_t)tid};
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.link_create.prog_fd = (uint32_t)program;
    request.link_create.attach_type = BPF_TRACE_ITER;
    request.link_create.iter_info = (uintptr_t)&scope;
    request.link_create.iter_info_len = sizeof(scope);
    AUTO_CLOSE int link = program < 0 ? -1 : bpf(BPF_LINK_CREATE, &request);

    memset(&request, 0, sizeof(request));
    request.iter_create.link_fd = (uint32_t)link;
    AUTO_CLOSE int output = link < 0 ? -1 : bpf(BPF_ITER_CREATE, &request);

    // A kernel that ignores the scope gives more than one thread's.
    uint64_t regset[128] = {0};
    struct cpu_state cpu;
    if (output < 0 || read(output, regset, sizeof(regset)) != (ssize_t)arch->kernel_saved_size ||
        !arch->decode_cpu_state(regset, sizeof(regset), &cpu))
        return false;
    *registers = cpu.registers;
    return true;
}
