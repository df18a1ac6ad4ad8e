#include "capture/kernel_view.h"

#include "base/syscall_filter.h"
#include "capture/kernel_types.h"
#include "target/proc.h"
#include "target/proc_root.h"

#include <linux/bpf.h>

#define TASK_INTERRUPTIBLE 1
#define TASK_BASIC_STATES 0xff
/* A helper that older headers lack. */
#define BPF_TASK_PT_REGS 175
#define THREADS_PER_READ 80

#define FIELD(member, path)                                                                        \
    {                                                                                              \
        path, offsetof(struct kernel_thread, member), sizeof(((struct kernel_thread *)0)->member)  \
    }

/* Of struct task_struct. The counters come first, so that any later run changes them. */
static const struct field {
    const char *path; /* NULL for the architecture's thread pointer */
    int at;
    int size;
} fields[] = {
    FIELD(arrivals, "sched_info.pcount"),
    FIELD(cpu_ns, "se.sum_exec_runtime"),
    FIELD(state, "__state"),
    FIELD(on_cpu, "on_cpu"),
    FIELD(flags, "flags"),
    FIELD(cpu, "thread_info.cpu"),
    FIELD(tid, "pid"),
    FIELD(blocked_signals, "blocked"),
    FIELD(last_run, "se.exec_start"),
    FIELD(thread_pointer, NULL),
    FIELD(name, "comm"),
};

/* union bpf_iter_link_info, whose `task` older headers lack. */
struct scope {
    uint32_t tid, pid, pid_fd, unused;
};

struct program {
    VECTOR(struct bpf_insn) code;
};

enum { META = BPF_REG_6, TASK = BPF_REG_7, RECORD = BPF_REG_8 };

static int bpf(enum bpf_cmd command, union bpf_attr *request)
{
    return (int)optional_syscall(SYS_bpf, command, request, sizeof(*request));
}

static void emit(struct program *program, int operation, int to, int from, int offset, int value)
{
    vector_push(&program->code, (struct bpf_insn){operation, to, from, offset, value});
}

static void emit_sum(struct program *program, int to, int from, int addend)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0);
    emit(program, BPF_ALU64 | BPF_ADD, to, 0, 0, addend);
}

static void emit_return(struct program *program)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0);
    emit(program, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

/* Copies from a register's address plus `offset` into the record. */
static void emit_copy(struct program *program, int from, int offset, int at, int size)
{
    emit_sum(program, BPF_REG_3, from, offset);
    emit_sum(program, BPF_REG_1, RECORD, at);
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, size);
    emit(program, BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_probe_read_kernel);
}

static int record_size(const struct arch *arch)
{
    return (int)(offsetof(struct kernel_thread, regset) + arch->kernel_saved_size);
}

/* False if this kernel lacks a field. */
static bool write_iterator(struct program *program, struct kernel_types *types,
                           const struct arch *arch)
{
    // Its argument holds the output's description and then the task, which is NULL at the end.
    emit(program, BPF_LDX | BPF_MEM | BPF_DW, META, BPF_REG_1, 0, 0);
    emit(program, BPF_LDX | BPF_MEM | BPF_DW, TASK, BPF_REG_1, 8, 0);
    emit(program, BPF_JMP | BPF_JNE | BPF_K, TASK, 0, 2, 0);
    emit_return(program);

    emit_sum(program, RECORD, BPF_REG_10, -record_size(arch));
    for (int at = 0; at < (int)offsetof(struct kernel_thread, regset); at += sizeof(uint64_t))
        emit(program, BPF_ST | BPF_MEM | BPF_DW, RECORD, 0, at, 0);
    uint32_t task = kernel_struct_id(types, "task_struct");
    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
        struct kernel_member member;
        const char *path = field->path ? field->path : arch->kernel_thread_pointer;
        if (!kernel_member_find(types, task, path, &member))
            return false;
        int size = member.size ? MIN((int)member.size, field->size) : field->size;
        emit_copy(program, TASK, (int)member.offset, field->at, size);
    }
    emit(program, BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, TASK, 0, 0);
    emit(program, BPF_JMP | BPF_CALL, 0, 0, 0, BPF_TASK_PT_REGS);
    emit_copy(program, BPF_REG_0, 0, offsetof(struct kernel_thread, regset),
              (int)arch->kernel_saved_size);

    emit(program, BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_1, META, 0, 0);
    emit_sum(program, BPF_REG_2, RECORD, 0);
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, 0, 0, record_size(arch));
    emit(program, BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_seq_write);
    emit_return(program);
    return true;
}

/* The kernel knows an iterator by the type ID of a function. Without one, this is a mere trial. */
static int load(struct program *program, uint32_t iterator)
{
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.prog_type = iterator ? BPF_PROG_TYPE_TRACING : BPF_PROG_TYPE_RAW_TRACEPOINT;
    request.insns = (uintptr_t)program->code.items;
    request.insn_cnt = (uint32_t)program->code.count;
    // The kernel offers these helpers only to a program that says this.
    request.license = (uintptr_t) "Dual MIT/GPL";
    request.expected_attach_type = iterator ? BPF_TRACE_ITER : 0;
    request.attach_btf_id = iterator;
    memcpy(request.prog_name, "stackdump", sizeof("stackdump"));
    program->code.count = 0;
    return bpf(BPF_PROG_LOAD, &request);
}

static int load_iterator(const struct arch *arch)
{
    AUTO_OWNER(struct program, code) program = {0};
    emit_return(&program);
    AUTO_CLOSE int trial = load(&program, 0);
    struct kernel_types types;
    if (trial < 0 || !kernel_types_open(&types))
        return -1;
    uint32_t iterator =
        write_iterator(&program, &types, arch) ? kernel_function_id(&types, "bpf_iter_task") : 0;
    kernel_types_close(&types);
    return iterator ? load(&program, iterator) : -1;
}

static int iterator_program(const struct arch *arch)
{
    static bool tried;
    static int program;
    if (!tried)
        program = load_iterator(arch);
    tried = true;
    return program;
}

bool kernel_view_is_available(const struct arch *arch)
{
    return arch->kernel_saved_size && iterator_program(arch) >= 0;
}

/* A descriptor to read the records from. Before Linux 6.1 the kernel refuses a scope. */
static int open_view(const struct arch *arch, struct scope scope)
{
    if (!kernel_view_is_available(arch))
        return -1;
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.link_create.prog_fd = (uint32_t)iterator_program(arch);
    request.link_create.attach_type = BPF_TRACE_ITER;
    request.link_create.iter_info = (uintptr_t)&scope;
    request.link_create.iter_info_len = sizeof(scope);
    AUTO_CLOSE int link = bpf(BPF_LINK_CREATE, &request);

    memset(&request, 0, sizeof(request));
    request.iter_create.link_fd = (uint32_t)link;
    return link < 0 ? -1 : bpf(BPF_ITER_CREATE, &request);
}

bool kernel_view_process(const struct target *target,
                         void (*visit)(const struct kernel_thread *thread, void *argument),
                         void *argument)
{
    struct scope scope = {.pid = (uint32_t)target->identity.pid};
    AUTO_CLOSE int view = proc_sees_all_processes() ? open_view(target->arch, scope) : -1;
    uint8_t records[THREADS_PER_READ * sizeof(struct kernel_thread)];
    size_t size = (size_t)record_size(target->arch);
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(view, records, THREADS_PER_READ * size))) > 0) {
        for (size_t at = 0; at + size <= (size_t)got; at += size) {
            struct kernel_thread thread;
            visit(memcpy(&thread, records + at, size), argument);
        }
    }
    // The scope went by ID, which may be another program's by now.
    return got == 0 && target_is_same_program(target);
}

bool kernel_view_thread(const struct target *target, pid_t tid, struct kernel_thread *thread)
{
    AUTO_CLOSE int view = open_view(target->arch, (struct scope){.tid = (uint32_t)tid});
    return read(view, thread, sizeof(*thread)) == record_size(target->arch);
}

bool kernel_thread_sleeps(const struct kernel_thread *thread)
{
    unsigned unusual = PROC_FLAG_EXITING | PROC_FLAG_IO_WORKER | PROC_FLAG_USER_WORKER;
    return (thread->state & TASK_BASIC_STATES) == TASK_INTERRUPTIBLE && !thread->on_cpu &&
           !(thread->flags & unusual);
}

struct cpu_state kernel_thread_registers(const struct kernel_thread *thread,
                                         const struct arch *arch)
{
    uint64_t regset[ARRAY_SIZE(thread->regset)] = {0};
    struct cpu_state cpu = {0};
    memcpy(regset, thread->regset, arch->kernel_saved_size);
    arch->decode_cpu_state(regset, sizeof(regset), &cpu);
    if (arch->name_sleepers_call)
        arch->name_sleepers_call(regset, &cpu);
    cpu.thread_pointer = thread->thread_pointer;
    return cpu;
}
