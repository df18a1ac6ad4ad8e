#include "runtimes/ruby/layout.h"

#include "base/text.h"
#include "remote/record.h"

#include <elf.h>

static const char *const versions[] = {"3.1.", "3.4."};

static const struct field fields[RUBY_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/ruby/fields.def"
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
