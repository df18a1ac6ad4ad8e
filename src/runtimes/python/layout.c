#include "runtimes/python/layout.h"

#define OLDEST_MINOR 9
#define NEWEST_MINOR 14
#define FIRST_WITH_PUBLISHED_OFFSETS 13
#define FINAL_RELEASE 0xf
#define CANDIDATE_RELEASE 0xc
#define PUBLISHED_COOKIE "xdebugpy"

/* The columns are 3.9 to 3.14, and then the free-threaded 3.13 and 3.14. */
#define NO NOWHERE
/* Without the GIL an object's header is two words longer. */
#define IN_OBJECT(at) AT(at, at, at, at, at, at, (at) + 16, (at) + 16)
#define STRING_BITS(shift, bits)                                                                   \
    AT(BITS(32, 1, shift, bits), BITS(32, 1, shift, bits), BITS(32, 1, shift, bits),               \
       BITS(32, 1, shift, bits), BITS(32, 1, shift, bits), BITS(32, 1, shift, bits),               \
       BITS(48, 1, shift, bits), BITS(49, 1, (shift)-2, bits))

static const struct field fields[PY_FIELD_COUNT] = {
    [RUNTIME_INTERPRETERS] = AT(32, 32, 40, 40, 632, 808, 632, 808),
    [RUNTIME_GIL] = AT(352, 352, 360, NO, NO, NO, NO, NO),
    [INTERPRETER_NEXT] = AT(0, 0, 0, 0, 7264, 7272, 7264, 7272),
    [INTERPRETER_THREADS] = AT(8, 8, 16, 72, 7344, 7344, 7344, 7344),
    [INTERPRETER_MODULES] = AT(856, 856, 888, 944, 7656, 7688, 7664, 7712),
    [INTERPRETER_GIL] = AT(NO, NO, NO, 384, 16, 16, 16, 16),
    [GIL_HOLDER] = AT(8, 8, 8, 8, 8, 8, 16, 16),
    [GIL_LOCKED] = SMALL(4, 16, 16, 16, 16, 16, 16, 24, 24),
    [GIL_SWITCHES] = AT(24, 24, 24, 24, 24, 24, 32, 32),
    [GIL_FUTEXES] = SMALL(176, 32, 32, 32, 32, 32, 32, 40, 40),

    [STATE_NEXT] = SAME(8),
    [STATE_INTERPRETER] = SAME(16),
    [STATE_FRAME] = AT(24, 24, NO, NO, 72, 72, 72, 72),
    [STATE_C_FRAME] = AT(NO, NO, 56, 56, NO, NO, NO, NO),
    [STATE_PTHREAD] = AT(176, 176, 152, 136, 152, 152, 152, 152),
    [STATE_TID] = AT(NO, NO, 160, 144, 160, 160, 160, 160),
    [C_FRAME_CURRENT] = AT(NO, NO, 8, 0, NO, NO, NO, NO),
    [C_FRAME_PREVIOUS] = AT(NO, NO, 16, 8, NO, NO, NO, NO),

    [CALL_PREVIOUS] = AT(24, 24, 48, 8, 8, 8, 8, 8),
    [CALL_CODE] = AT(32, 32, 32, 0, 0, 0, 0, 0),
    [CALL_GLOBALS] = AT(48, 48, 8, 24, 24, 24, 24, 24),
    [CALL_POSITION] = AT(SIZED(104, 4), SIZED(96, 4), 56, 56, 56, 56, 56, 56),
    [CALL_OWNER] = SMALL(1, NO, NO, 69, 70, 70, 74, 70, 78),
    [CALL_IS_ENTRY] = SMALL(1, NO, NO, 68, NO, NO, NO, NO, NO),
    [CALL_COPY_INDEX] = SMALL(4, NO, NO, NO, NO, NO, NO, NO, 72),
    [CALL_TOP] = AT(72, NO, NO, NO, NO, 64, NO, 64),
    [CALL_TOP_INDEX] = SMALL(4, NO, 80, 64, 64, 64, NO, 64, NO),
    [CALL_STATE] = SMALL(1, NO, 108, NO, NO, NO, NO, NO, NO),
    [CALL_BLOCK_COUNT] = SMALL(4, 112, 104, NO, NO, NO, NO, NO, NO),
    [CALL_GENERATOR] = AT(96, 88, NO, NO, NO, NO, NO, NO),
    [CALL_BLOCKS] = AT(120, 112, NO, NO, NO, NO, NO, NO),
    [CALL_SLOTS] = AT(360, 352, 72, 72, 72, 80, 72, 80),
    [FRAME_OBJECT_CALL] = AT(NO, NO, 24, 24, 24, 24, 40, 40),

    [CODE_FILE] = AT(104, 104, 112, 112, 112, 112, 128, 128),
    [CODE_NAME] = AT(112, 112, 128, 128, 128, 128, 144, 144),
    [CODE_FIRST_LINE] = SMALL(4, 40, 40, 72, 68, 68, 68, 84, 84),
    [CODE_LINES] = AT(120, 120, 136, 136, 136, 136, 152, 152),
    [CODE_HANDLERS] = AT(NO, NO, 40, 40, 40, 40, 56, 56),
    [CODE_BYTES_OBJECT] = AT(48, 48, NO, NO, NO, NO, NO, NO),
    [CODE_BYTECODE] = AT(NO, NO, 184, 192, 200, 208, 216, 232),
    [CODE_COPIES] = AT(NO, NO, NO, NO, NO, NO, NO, 224),
    [CODE_FIRST_TRACEABLE] = SMALL(4, NO, NO, 168, 176, 184, 192, 200, 208),
    [CODE_STACK_SIZE] = SMALL(4, 32, 32, 68, 64, 64, 64, 80, 80),
    [CODE_VARIABLES] = AT(72, 72, 96, 96, 96, 96, 112, 112),
    [CODE_CELL_VARIABLES] = AT(88, 88, NO, NO, NO, NO, NO, NO),
    [CODE_FREE_VARIABLES] = AT(80, 80, NO, NO, NO, NO, NO, NO),

    [GENERATOR_FRAME_OBJECT] = AT(16, 16, NO, NO, NO, NO, NO, NO),
    [GENERATOR_CALL] = AT(NO, NO, 80, 72, 72, 72, 88, 88),
    [GENERATOR_STATE] = SMALL(1, NO, NO, 75, 67, 67, 67, 83, 83),
    [GENERATOR_NAME] = AT(56, 48, 40, 32, 32, 32, 48, 48),

    [OBJECT_TYPE] = IN_OBJECT(8),
    [OBJECT_SIZE] = IN_OBJECT(16),
    [OBJECT_FIRST] = IN_OBJECT(16),
    [OBJECT_SECOND] = IN_OBJECT(24),
    [TYPE_NAME] = IN_OBJECT(24),
    [TYPE_SIZE] = IN_OBJECT(32),
    [TYPE_FLAGS] = IN_OBJECT(168),
    [TYPE_BASE] = IN_OBJECT(256),
    [TYPE_DICT] = IN_OBJECT(264),
    [TYPE_DICT_OFFSET] = IN_OBJECT(288),
    [TYPE_MRO] = IN_OBJECT(344),
    [TYPE_SUBCLASSES] = IN_OBJECT(360),
    [TYPE_SHARED_KEYS] = AT(864, 872, 872, 880, 880, 880, 896, 896),
    [BYTES_DATA] = IN_OBJECT(32),
    [INTEGER_DIGITS] = IN_OBJECT(24),
    [TUPLE_ITEMS] = AT(24, 24, 24, 24, 24, 32, 40, 48),
    [LIST_ITEMS] = IN_OBJECT(24),
    [SET_MASK] = IN_OBJECT(32),
    [SET_TABLE] = IN_OBJECT(40),
    [DICT_KEYS] = IN_OBJECT(32),
    [DICT_VALUES] = IN_OBJECT(40),
    [FUNCTION_CODE] = AT(16, 48, 48, 48, 48, 48, 64, 64),
    [FUNCTION_NAME] = AT(104, 40, 40, 40, 40, 40, 56, 56),
    [STRING_WIDTH] = STRING_BITS(2, 3),
    [STRING_IS_COMPACT] = STRING_BITS(5, 1),
    [STRING_IS_ASCII] = STRING_BITS(6, 1),
    [STRING_ASCII_DATA] = AT(48, 48, 48, 40, 40, 40, 56, 56),
    [STRING_DATA] = AT(72, 72, 72, 56, 56, 56, 72, 72),
    [KEYS_SIZE] = AT(8, 8, NO, NO, NO, NO, NO, NO),
    [KEYS_INDEX_LOG] = SMALL(1, NO, NO, 9, 9, 9, 9, 9, 9),
    [KEYS_KIND] = SMALL(1, NO, NO, 10, 10, 10, 10, 10, 10),
    [KEYS_COUNT] = AT(32, 32, 24, 24, 24, 24, 24, 24),
    [KEYS_INDEX] = AT(40, 40, 32, 32, 32, 32, 32, 32),
    [VALUES_ARE_VALID] = SMALL(1, NO, NO, NO, NO, 3, 3, 3, 3),
    [VALUES_ITEMS] = AT(0, 0, 0, 0, 8, 8, 8, 8),

    [FUTURE_STATE] = SMALL(4, 80, 88, 88, 88, 96, 104, 112, 120),
    [FUTURE_END] = AT(144, 152, 128, 128, 104, 112, 120, 128),
    [TASK_AWAITED] = AT(144, 152, 128, 128, 112, 120, 128, 136),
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
