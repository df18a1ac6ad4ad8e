#include "runtimes/unlisted/scripts.h"

enum sign {
    ON_A_STACK,    /* many programs embed it, so it counts only while a task is in the function */
    LOADED,        /* the function is there */
    LOADED_32_BIT, /* and we read it only in a 64-bit process */
};

static const struct interpreter {
    const char *language;
    const char *function; /* that it exports */
    enum sign sign;
    const char *unless; /* an export of a runtime that we do read */
} interpreters[] = {
    {"Perl", "perl_run", ON_A_STACK},
    {"Perl", "Perl_call_sv", ON_A_STACK},
    {"Lua", "lua_pcall", ON_A_STACK},
    {"Lua", "lua_pcallk", ON_A_STACK},
    {"Lua", "lua_resume", ON_A_STACK},
    {"R", "Rf_eval", ON_A_STACK},
    {"Tcl", "TclNRRunCallbacks", ON_A_STACK},
    {"Guile", "scm_call_n", ON_A_STACK},
    {"PyPy", "pypy_main_startup", LOADED},
    // Deno and Bun offer node's interface for add-ons.
    {"JavaScript", "napi_create_object", LOADED, "v8dbg_HeapObjectTag"},
    {"JavaScript", "v8dbg_HeapObjectTag", LOADED_32_BIT},
    {"Python", "PyEval_EvalCode", LOADED_32_BIT},
    {"Ruby", "ruby_init", LOADED_32_BIT},
    {"PHP", "zend_execute", LOADED_32_BIT},
    {"Java", "gHotSpotVMStructs", LOADED_32_BIT},
    {"Julia", "jl_eval_string", LOADED_32_BIT},
};

struct entry_point {
    const char *language;
    struct symbol_match function;
};

struct watch {
    struct process *process;
    VECTOR(struct entry_point) entry_points;
};

void warn_of_unread_scripts(struct process *process, const char *language, const char *where)
{
    warnings_add(process->warnings, WARNING_NOTE, "script_frames_unread",
                 "the %s frames of this process are not read%s, so its stacks show the runtime "
                 "and not the script",
                 language, where);
}

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    struct watch watch = {process};
    bool is_32_bit = process->target->arch->word_size != sizeof(uint64_t);
    for (const struct interpreter *each = interpreters;
         each < interpreters + ARRAY_SIZE(interpreters); each++) {
        struct symbol_match function, other;
        if ((each->sign == LOADED_32_BIT && !is_32_bit) ||
            !module_set_find_export(process->modules, each->function, &function) ||
            (each->unless && module_set_find_export(process->modules, each->unless, &other)))
            continue;
        if (each->sign == ON_A_STACK)
            vector_push(&watch.entry_points, (struct entry_point){each->language, function});
        else
            warn_of_unread_scripts(process, each->language,
                                   each->sign == LOADED_32_BIT ? " in a 32-bit program" : "");
    }
    return watch.entry_points.count ? memcpy(xmalloc(sizeof(watch)), &watch, sizeof(watch)) : NULL;
}

static void look_at_stack(void *state, const struct stack_in_progress *stack)
{
    const struct watch *watch = state;
    VECTOR_EACH (entry, &watch->entry_points) {
        VECTOR_EACH (frame, &stack->trace->frames) {
            if (trace_frame_address(frame) - entry->function.address >= entry->function.size)
                continue;
            warn_of_unread_scripts(watch->process, entry->language, "");
            entry->function.size = 0;
        }
    }
}

static void destroy(void *state)
{
    vector_free(&((struct watch *)state)->entry_points);
    free(state);
}

const struct runtime unread_scripts_runtime = {
    .detect = detect,
    .reads_32_bit = true,
    .frames = look_at_stack,
    .destroy = destroy,
};
