#include "runtimes/python/layout.h"

#include "base/text.h"

#include <stdio.h>

#define FINAL_RELEASE 0xf
#define CANDIDATE_RELEASE 0xc
#define FIRST_WITH_PUBLISHED_OFFSETS 13
#define PUBLISHED_COOKIE "xdebugpy"
#define MOST_MEMBERS 32

static const struct field fields[PY_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/python/fields.def"
};

#define TABLED_FIELDS PY_FIELD_COUNT
static const struct layout_table tables[] = {
#include "runtimes/python/layouts/all.def"
};

struct loading {
    struct py_build *build;
    struct memory *memory;
};

/* A type tells Python code where some members of its objects are. */
static bool code_type_fits(const struct remote *remote, uint64_t type)
{
    uint64_t member = remote_get(remote, type, TYPE_MEMBERS);
    char name[32];
    for (int i = 0;
         i < MOST_MEMBERS &&
         memory_read_string(remote->memory, remote_word(remote, member), name, sizeof(name));
         i++, member += remote_size(remote, MEMBER_WHOLE))
        if (same_string(name, "co_filename"))
            return remote_get(remote, member, MEMBER_OFFSET) == remote_constant(remote, CODE_FILE);
    return false;
}

/* An interpreter that is starting or ending has no modules. */
static bool interpreter_fits(const struct remote *remote, const struct py_build *build)
{
    uint64_t modules =
        remote_get(remote, remote_word(remote, build->interpreters), INTERPRETER_MODULES);
    return !modules || REMOTE_CHAIN(remote, modules, OBJECT_TYPE, TYPE_FLAGS) & PY_TYPE_IS_DICT;
}

static bool complete(struct layout *layout, void *context)
{
    const struct loading *loading = context;
    struct py_build *build = loading->build;
    struct remote remote = {layout, loading->memory};
    // From 3.13 on, _PyRuntime starts with a table of offsets.
    for (struct field_place *place = layout->at; place < layout->at + PY_FIELD_COUNT; place++)
        if (place->published_at)
            place->offset = remote_word(&remote, build->runtime + place->published_at);
    build->interpreters = remote_address(&remote, build->runtime, RUNTIME_INTERPRETERS);
    if (!build->runtime) {
        build->interpreters = module_datum_used_by(build->module, "PyInterpreterState_Head");
        build->running_state = module_export(build->module, "_PyThreadState_Current");
    }
    return build->interpreters && interpreter_fits(&remote, build) &&
           code_type_fits(&remote, module_export(build->module, "PyCode_Type"));
}

/* As in PY_VERSION_HEX, or 0. Before 3.11 a series is known by a function that it brought. */
static uint64_t version_of(struct module *module, struct memory *memory)
{
    static const char *const brought[] = {[6] = "PyOS_FSPath",
                                          [7] = "PyContext_New",
                                          [8] = "PyCode_NewWithPosOnlyArgs",
                                          [9] = "PyCMethod_New",
                                          [10] = "Py_NewRef"};
    uint64_t version = 0, address = module_export(module, "Py_Version");
    if (address && !memory_read_u64(memory, address, &version))
        module_read(module, address, &version, sizeof(version));
    for (size_t minor = ARRAY_SIZE(brought) - 1; !address && !version && brought[minor]; minor--)
        if (module_export(module, brought[minor]))
            version = 0x030000f0 | minor << 16;
    return version;
}

/* What no table can mend; or NULL. */
static const char *obstacle(struct py_build *build, struct memory *memory, uint64_t version)
{
    unsigned level = version >> 4 & 0xf;
    if (!version)
        return "it is older than 3.6";
    if (level != FINAL_RELEASE && level != CANDIDATE_RELEASE)
        return "it is an alpha or a beta release";
    if (build->minor < FIRST_WITH_PUBLISHED_OFFSETS)
        return module_export(build->module, "_Py_ForgetReference")
                   ? "it is built to trace references"
                   : NULL;
    uint64_t head[3];
    if (!memory_read(memory, build->runtime, head, sizeof(head)) ||
        memcmp(head, PUBLISHED_COOKIE, sizeof(*head)) != 0)
        return "its table of offsets is damaged";
    build->is_free_threaded = head[2];
    return NULL;
}

bool py_load(struct binary *binary, struct process *process)
{
    struct py_build *build = binary->facts;
    struct module *module = binary->module;
    if (!module_find_export(module, "PyCode_Type", NULL))
        return false;
    struct loading loading = {build, &process->target->memory};
    uint64_t version = version_of(module, loading.memory);
    *build = (struct py_build){.minor = version >> 16 & 0xff,
                               .module = module,
                               .runtime = module_export(module, "_PyRuntime")};
    module_find_export(module, "_PyEval_EvalFrameDefault", &build->eval);
    const char *why = obstacle(build, loading.memory, version);
    if (why)
        return binary_refuse(binary, "%s", why);
    // What is read of a series stays in its place, or is published. So DWARF has nothing to add.
    struct layout_search search = {
        fields,  PY_FIELD_COUNT, tables, module, .patch = version >> 8 & 0xff, .complete = complete,
        &loading};
    snprintf(search.series, sizeof(search.series), "%u.%u%s", (uint8_t)(version >> 24),
             (uint8_t)build->minor, build->is_free_threaded ? "t" : "");
    return binary_find_layout(binary, &build->layout, &search);
}
