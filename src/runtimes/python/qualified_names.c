#include "runtimes/python/qualified_names.h"

#include "base/text.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/library.h"

#define MAX_BASES 64

static uint64_t name_of_function(struct py_heap *live, uint64_t function,
                                 const struct py_code *code)
{
    if (string_in(py_type_of(live, function)->name,
                  LIST("method", "classmethod", "staticmethod", "property")))
        function = py_get(live, function, OBJECT_FIRST);
    return py_is(live, function, "function") &&
                   py_get(live, function, FUNCTION_CODE) == code->address
               ? py_get(live, function, FUNCTION_NAME)
               : 0;
}

static uint64_t name_by_self(struct py_heap *live, const struct script_call *call)
{
    const char *first = py_code_variable(live, py_code_of(call), 0);
    uint64_t self = first ? py_call_named(live, call, first) : 0, name = 0;
    const struct py_type *type = py_type_of(live, self);
    uint64_t bases = py_get(live, type->flags & PY_TYPE_IS_TYPE ? self : type->address, TYPE_MRO);
    for (size_t i = 0; !name && i < MIN(py_length(live, bases), MAX_BASES); i++) {
        uint64_t members = py_get(live, py_element(live, bases, i), TYPE_DICT);
        name = name_of_function(live, py_lookup(live, members, py_code_of(call)->name),
                                py_code_of(call));
    }
    return name;
}

static uint64_t find_name(struct py_heap *live, const struct script_call *call,
                          const struct script_call *caller)
{
    uint64_t generator = py_get(live, call->record, CALL_GENERATOR);
    if (generator && py_get(live, generator, GENERATOR_FRAME_OBJECT) == call->record &&
        py_get(live, call->record, CALL_CODE) == py_code_of(call)->address)
        return py_get(live, generator, GENERATOR_NAME);
    uint64_t name = 0;
    for (size_t slot = 0; caller && !name && slot < py_code_of(caller)->slot_count; slot++)
        name = name_of_function(live, py_call_slot(live, caller, slot), py_code_of(call));
    return name ? name : name_by_self(live, call);
}

void py_name_calls(struct py_heap *live, struct script_stack *stack)
{
    unsigned minor = live->build->minor;
    VECTOR_EACH (call, &stack->calls) {
        struct py_code *code = py_code_of(call);
        const char *name =
            minor <= 10 && !code->was_qualified
                ? py_string(live, find_name(live, call,
                                            call == vector_last(&stack->calls) ? NULL : call + 1))
                : NULL;
        code->was_qualified = true;
        // A decorator gives its wrapper the name of what it wraps.
        const char *dot = name ? strrchr(name, '.') : NULL;
        if (dot && same_string(dot + 1, code->name))
            code->name = name;
        unsigned line = call->is_new ? code->first_line : py_code_line(code, minor, call->offset);
        call->shown.frame = (struct logical_frame){{code->name, code->file, line}, PY_LABEL};
    }
}
