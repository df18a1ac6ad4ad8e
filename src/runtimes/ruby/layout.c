#include "runtimes/ruby/layout.h"

#include "remote/record.h"

static const struct field fields[RUBY_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/ruby/fields.def"
};

#define TABLED_FIELDS RUBY_FIELD_COUNT
static const struct layout_table tables[] = {
#include "runtimes/ruby/layouts/all.def"
};

struct loading {
    uint64_t vm_pointer;
    struct memory *memory;
};

/* A VM that is starting has no ractor yet. */
static bool complete(struct layout *layout, void *context)
{
    const struct loading *loading = context;
    const struct remote *remote = &(struct remote){layout, loading->memory};
    uint64_t vm = remote_word(remote, loading->vm_pointer);
    uint64_t ractor = remote_get(remote, vm, VM_MAIN_RACTOR);
    uint64_t thread = remote_get(remote, ractor, RACTOR_THREADS);
    return !ractor ||
           (thread &&
            remote_get(remote, vm, VM_RACTORS) == remote_address(remote, ractor, RACTOR_NODE) &&
            remote_get(remote, thread, THREAD_RACTOR) == ractor &&
            REMOTE_CHAIN(remote, thread, THREAD_CONTEXT, CONTEXT_THREAD) == thread);
}

bool ruby_load(struct binary *binary, struct process *process)
{
    struct module *module = binary->module;
    struct symbol_match match;
    if (!module_find_export(module, "ruby_version", &match))
        return false;
    char version[sizeof("10.10.100")] = "";
    module_read(module, match.address, version, sizeof(version) - 1);
    struct ruby_build *build = binary->facts;
    // It is hidden from 3.3 on, but ruby_vm_at_exit starts by loading it, or its address.
    *build = (struct ruby_build){{module},
                                 module_find_export(module, "ruby_current_vm_ptr", &match)
                                     ? match.address
                                     : module_datum_used_by(module, "ruby_vm_at_exit")};
    if (!build->vm_pointer)
        return binary_refuse(binary, decoder_failure() ? "it needs the Capstone library"
                                                       : "its VM was not found");
    if (!module_find_export(module, "rb_vm_exec", &build->loop.symbol))
        module_find_symbol(module, "rb_vm_exec", &build->loop.symbol);
    struct layout_search search = {fields,
                                   RUBY_FIELD_COUNT,
                                   tables,
                                   module,
                                   .typed_code = build->loop.symbol.address,
                                   complete,
                                   &(struct loading){build->vm_pointer, &process->target->memory}};
    layout_search_set_release(&search, version);
    return binary_find_layout(binary, &build->layout, &search);
}
