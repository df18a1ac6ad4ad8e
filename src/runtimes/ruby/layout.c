#include "runtimes/ruby/layout.h"

#include "base/text.h"
#include "remote/record.h"

#include <elf.h>

static const char *const versions[] = {"3.1.", "3.4."};

static const struct field fields[RUBY_FIELD_COUNT] = {
    [VM_RACTORS] = SAME(8),
    [VM_MAIN_RACTOR] = SAME(32),
    [RACTOR_NODE] = AT(568, 432),
    [RACTOR_THREADS] = AT(304, 256),
    [RACTOR_GVL_OWNER] = AT(336, 328),
    [RACTOR_GVL_QUEUE] = AT(384, 344),
    [THREAD_RACTOR] = SAME(24),
    [THREAD_CONTEXT] = AT(40, 48),
    [THREAD_NATIVE] = AT(NOWHERE, 40),
    [THREAD_GVL_NODE] = AT(104, 56),
    [THREAD_STATUS] = AT(BITS(92, 1, 0, 2), BITS(240, 1, 0, 2)),
    [THREAD_LOCKING] = AT(264, 344),
    [THREAD_NAME] = AT(352, 448),
    // In 3.1 these are the thread's own members.
    [NATIVE_PTHREAD] = AT(80, 16),
    [NATIVE_TID] = SMALL(4, 88, 24),
    [CONTEXT_STACK] = SAME(0),
    [CONTEXT_STACK_WORDS] = SAME(8),
    [CONTEXT_FRAME] = SAME(16),
    [CONTEXT_FIBER] = SAME(40),
    [CONTEXT_THREAD] = SAME(48),
    [CONTEXT_MACHINE_TOP] = SAME(144),
    [CONTEXT_MACHINE_SIZE] = SAME(160),
    [FIBER_CONTEXT] = SAME(80),
    [FRAME_WHOLE] = AT(SIZED(0, 64), SIZED(0, 56)),
    [FRAME_PC] = SAME(0),
    [FRAME_CODE] = SAME(16),
    [FRAME_SELF] = SAME(24),
    [FRAME_ENVIRONMENT] = SAME(32),
    [METHOD_DEFINITION] = SAME(16),
    [DEFINITION_ID] = SAME(32),
    [CODE_BODY] = SAME(16),
    [BODY_LENGTH] = SAME(SIZED(4, 4)),
    [BODY_INSTRUCTIONS] = SAME(8),
    [BODY_PATH] = SAME(64),
    [BODY_LABEL] = SAME(80),
    [BODY_LINES] = AT(120, 112),
    [BODY_LINE_COUNT] = SMALL(4, 136, 128),
    [BODY_RANKS] = AT(144, 136),
    [OBJECT_TYPE] = SAME(BITS(0, 1, 0, 5)),
    [OBJECT_FLAG_1] = SAME(BITS(0, 2, 13, 1)),
    [STRING_LENGTH] = SAME(16),
    [STRING_EMBEDDED_LENGTH] = AT(BITS(0, 4, 14, 5), 16),
    [STRING_POINTER] = SAME(24),
    [STRING_EMBEDDED] = AT(16, 24),
    [ARRAY_POINTER] = SAME(32),
    [ARRAY_EMBEDDED] = SAME(16),
    [DATA_TYPE] = SAME(16),
    [DATA_TYPED_FLAG] = SAME(24),
    [DATA_POINTER] = SAME(32),
    [MUTEX_FIBER] = SAME(0),
    [MONITOR_MUTEX] = SAME(16),
};

/* It is hidden from 3.3 on, but ruby_vm_at_exit starts by loading it, or its address. */
static uint64_t vm_pointer(struct module *module)
{
    struct symbol_match match = {0};
    if (module_find_export(module, "ruby_current_vm_ptr", &match))
        return match.address;
    uint8_t bytes[64];
    module_find_export(module, "ruby_vm_at_exit", &match);
    struct span code = {match.address, module_read(module, match.address, bytes, sizeof(bytes)),
                        bytes};
    struct instruction instruction;
    for (uint64_t at = code.start; module->arch->decode(code, at, &instruction);
         at += instruction.length)
        if (instruction.referenced)
            return instruction.referenced;
    return 0;
}

/* A build's options can move members. */
static bool main_ractor_fits(const struct remote *remote, uint64_t vm)
{
    uint64_t ractor = remote_get(remote, vm, VM_MAIN_RACTOR);
    uint64_t thread = remote_get(remote, ractor, RACTOR_THREADS);
    return thread &&
           remote_get(remote, vm, VM_RACTORS) == remote_address(remote, ractor, RACTOR_NODE) &&
           remote_get(remote, thread, THREAD_RACTOR) == ractor &&
           REMOTE_CHAIN(remote, thread, THREAD_CONTEXT, CONTEXT_THREAD) == thread;
}

bool ruby_load(struct binary *binary, struct process *process)
{
    struct module *module = binary->module;
    struct symbol_match match;
    if (!module_find_export(module, "ruby_version", &match))
        return false;
    char version[sizeof("3.10.")] = "";
    module_read(module, match.address, version, sizeof(version) - 1);
    size_t column = 0;
    while (column < ARRAY_SIZE(versions) && !starts_with(version, versions[column]))
        column++;
    if (column == ARRAY_SIZE(versions) || module->arch->elf_machine != EM_X86_64)
        return binary_refuse(binary, "it is not a release of 3.1 or 3.4 for x86-64");
    struct ruby_build *build = binary->facts;
    *build = (struct ruby_build){{module}, vm_pointer(module)};
    layout_from_table(&build->layout, fields, RUBY_FIELD_COUNT, column);
    if (!module_find_export(module, "rb_vm_exec", &build->loop.symbol))
        module_find_symbol(module, "rb_vm_exec", &build->loop.symbol);
    if (!build->vm_pointer)
        return binary_refuse(binary, decoder_failure() ? "it needs the Capstone library"
                                                       : "its VM was not found");
    struct remote remote = {&build->layout, &process->target->memory};
    uint64_t vm = remote_word(&remote, build->vm_pointer);
    return !remote_get(&remote, vm, VM_MAIN_RACTOR) || main_ractor_fits(&remote, vm) ||
           binary_refuse(binary, "its structs are not as expected");
}
