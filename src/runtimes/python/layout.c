#include "runtimes/python/layout.h"

#define OLDEST_MINOR 9
#define NEWEST_MINOR 14
#define FIRST_WITH_PUBLISHED_OFFSETS 13
#define FINAL_RELEASE 0xf
#define CANDIDATE_RELEASE 0xc
#define PUBLISHED_COOKIE "xdebugpy"

#define NO NOWHERE
/* Without the GIL an object's header is two words longer. */
#define IN_OBJECT(at) AT(at, at, at, at, at, at, (at) + 16, (at) + 16)
#define STRING_BITS(shift, bits)                                                                   \
    AT(BITS(32, 1, shift, bits), BITS(32, 1, shift, bits), BITS(32, 1, shift, bits),               \
       BITS(32, 1, shift, bits), BITS(32, 1, shift, bits), BITS(32, 1, shift, bits),               \
       BITS(48, 1, shift, bits), BITS(49, 1, (shift)-2, bits))

static const struct field fields[PY_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/python/fields.def"
};

/* These move between patch releases. From 3.13 on, _PyRuntime starts with a table of them. */
static void take_published_offsets(struct py_build *build, const struct remote *remote)
{
    static const struct {
        enum py_field field;
        unsigned at[NEWEST_MINOR - FIRST_WITH_PUBLISHED_OFFSETS + 1];
    } published[] = {
        {RUNTIME_INTERPRETERS, {40, 40}}, {INTERPRETER_NEXT, {64, 64}},
        {INTERPRETER_THREADS, {72, 72}},  {INTERPRETER_MODULES, {88, 96}},
        {INTERPRETER_GIL, {112, 120}},    {STATE_FRAME, {184, 208}},
        {STATE_PTHREAD, {192, 216}},      {STATE_TID, {200, 224}},
    };
    for (size_t i = 0; i < ARRAY_SIZE(published); i++)
        build->layout.at[published[i].field].offset = remote_word(
            remote, build->runtime + published[i].at[build->minor - FIRST_WITH_PUBLISHED_OFFSETS]);
}

/* As in PY_VERSION_HEX, or 0. Before 3.11 a release is known by the functions that it brought. */
static uint64_t version_of(struct module *module, const struct remote *remote)
{
    struct symbol_match match;
    uint64_t version = 0;
    if (module_find_export(module, "Py_Version", &match)) {
        if (!memory_read_u64(remote->memory, match.address, &version))
            module_read(module, match.address, &version, sizeof(version));
        return version;
    }
    if (module_find_export(module, "Py_NewRef", &match))
        return 0x030a00f0;
    return module_find_export(module, "PyCMethod_New", &match) ? 0x030900f0 : 0;
}

/* Says why it cannot be read, or gives NULL. */
static const char *choose_layout(struct py_build *build, const struct remote *remote,
                                 uint64_t version)
{
    struct symbol_match match;
    unsigned level = version >> 4 & 0xf;
    build->minor = version >> 16 & 0xff;
    if (version >> 24 != 3 || build->minor < OLDEST_MINOR || build->minor > NEWEST_MINOR ||
        (level != FINAL_RELEASE && level != CANDIDATE_RELEASE) ||
        !module_find_export(build->module, "_PyRuntime", &match))
        return "it is not a release of CPython from 3.9 to 3.14";
    build->runtime = match.address;
    if (build->module->arch->word_size != sizeof(uint64_t))
        return "it is a 32-bit build";
    if (build->minor < FIRST_WITH_PUBLISHED_OFFSETS &&
        module_find_export(build->module, "_Py_ForgetReference", &match))
        return "it is built to trace references";
    size_t column = build->minor - OLDEST_MINOR;
    if (build->minor >= FIRST_WITH_PUBLISHED_OFFSETS) {
        uint64_t head[3];
        if (!memory_read(remote->memory, build->runtime, head, sizeof(head)) ||
            memcmp(head, PUBLISHED_COOKIE, sizeof(*head)) != 0)
            return "its table of offsets is damaged";
        build->is_free_threaded = head[2];
        column += build->is_free_threaded ? NEWEST_MINOR - FIRST_WITH_PUBLISHED_OFFSETS + 1 : 0;
    }
    layout_from_table(&build->layout, fields, PY_FIELD_COUNT, column);
    if (build->minor >= FIRST_WITH_PUBLISHED_OFFSETS)
        take_published_offsets(build, remote);
    return NULL;
}

bool py_load(struct binary *binary, struct process *process)
{
    struct py_build *build = binary->facts;
    if (!module_find_export(binary->module, "PyCode_Type", NULL))
        return false;
    build->module = binary->module;
    module_find_export(build->module, "_PyEval_EvalFrameDefault", &build->eval);
    struct remote remote = {&build->layout, &process->target->memory};
    const char *why = choose_layout(build, &remote, version_of(build->module, &remote));
    return !why || binary_refuse(binary, "%s", why);
}
