/*
 * The accessors of libunwind-ptrace read the live process and open files by their paths, so these
 * take their place. Linking the library would put its _Unwind_* in front of the compiler's.
 */
#include "unwind/libunwind.h"

#include "base/guard.h"
#include "base/shared_library.h"
#include "unwind/sites.h"

#include <dwarf.h>
#include <libunwind.h>

#define UNUSED __attribute__((unused))
#define QUOTED(name) #name
#define LOAD(library, function) dlsym(library, QUOTED(function))

struct libunwind {
    struct unwinder *unwinder;
    unw_addr_space_t space; /* NULL once a walk was abandoned inside the library */
    __typeof__(unw_create_addr_space) *create_space;
    __typeof__(unw_destroy_addr_space) *destroy_space;
    __typeof__(unw_set_caching_policy) *set_caching;
    __typeof__(unw_init_remote) *init;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    /* Exported for libunwind-ptrace, and in no installed header. */
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                        void *);
};

struct thread_walk {
    struct libunwind *libunwind;
    struct snapshot *snapshot;
    const struct thread *thread;
    struct trace *trace;
    bool read_failed;
};

/* The start of .eh_frame_hdr, in the one encoding that linkers write. */
struct table_header {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    int32_t frames;
    uint32_t count;
};

static int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    const struct thread_walk *walk = argument;
    struct module *module = module_set_find(walk->libunwind->unwinder->world.modules, pc);
    if (!module || !module->file || module->damaged)
        return -UNW_ENOINFO;
    size_t segment_count = 0;
    elf_getphdrnum(module->file->elf, &segment_count);
    for (size_t i = 0; i < segment_count; i++) {
        GElf_Phdr segment;
        struct table_header header;
        if (!gelf_getphdr(module->file->elf, (int)i, &segment) || segment.p_type != PT_GNU_EH_FRAME)
            continue;
        uint64_t address = segment.p_vaddr + module->bias;
        if (module_read(module, address, &header, sizeof(header)) != sizeof(header) ||
            header.count_encoding != DW_EH_PE_udata4 ||
            header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
            break;
        unw_dyn_info_t table = {
            .start_ip = module->start,
            .end_ip = module->end,
            .format = UNW_INFO_FORMAT_REMOTE_TABLE,
            .u.rti = {.segbase = address,
                      .table_len = header.count,
                      .table_data = address + sizeof(header)},
        };
        return walk->libunwind->search_table(space, pc, &table, info, need_unwind_info, argument);
    }
    return -UNW_ENOINFO;
}

static int access_memory(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value,
                         int is_write, void *argument)
{
    struct thread_walk *walk = argument;
    struct unwinder *unwinder = walk->libunwind->unwinder;
    if (is_write)
        return -UNW_EINVAL;
    *value = 0;
    if (memory_read(&walk->snapshot->bytes.memory, address, value, sizeof(*value)))
        return 0;
    bool is_constant = module_set_find(unwinder->world.modules, address) ||
                       maps_is_code(unwinder->world.maps, address);
    if (is_constant && unwinder_read_code(unwinder, address, value, sizeof(*value)))
        return 0;
    walk->read_failed = true;
    return -UNW_EINVAL;
}

/* libunwind numbers the integer registers as DWARF does. */
static int access_register(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int is_write, void *argument)
{
    const struct thread_walk *walk = argument;
    const struct registers *registers = &walk->thread->registers;
    bool is_pc = (unsigned)number == walk->snapshot->arch->pc;
    if (is_write || (!is_pc && !register_known(registers, (unsigned)number)))
        return -UNW_EBADREG;
    *value = is_pc ? registers->pc : registers->value[number];
    return 0;
}

static int no_dynamic_info(UNUSED unw_addr_space_t space, UNUSED unw_word_t *address,
                           UNUSED void *argument)
{
    return -UNW_ENOINFO;
}

static void put_unwind_info(UNUSED unw_addr_space_t space, UNUSED unw_proc_info_t *info,
                            UNUSED void *argument)
{
}

static bool load_functions(void *library, struct libunwind *to)
{
    return (to->create_space = LOAD(library, unw_create_addr_space)) &&
           (to->destroy_space = LOAD(library, unw_destroy_addr_space)) &&
           (to->set_caching = LOAD(library, unw_set_caching_policy)) &&
           (to->init = LOAD(library, unw_init_remote)) && (to->step = LOAD(library, unw_step)) &&
           (to->get_register = LOAD(library, unw_get_reg)) &&
           (to->search_table = LOAD(library, UNW_OBJ(dwarf_search_unwind_table)));
}

static void new_space(struct libunwind *libunwind)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_proc_info,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = no_dynamic_info,
        .access_mem = access_memory,
        .access_reg = access_register,
    };
    libunwind->space = libunwind->create_space(&accessors, 0);
    if (libunwind->space)
        libunwind->set_caching(libunwind->space, UNW_CACHE_GLOBAL);
}

struct error *libunwind_new(struct unwinder *unwinder, struct libunwind **libunwind)
{
    AUTO_FREE(char) name = xasprintf("libunwind-%s.so.8", unwinder->world.arch->name);
    struct libunwind loaded = {unwinder};
    const char *why;
    void *library = shared_library_open(name, &why);
    if (!library || !load_functions(library, &loaded))
        return error_new(ERROR_FAILED,
                         "cannot load libunwind (%s); install it, or use --unwinder libdw",
                         why ? why : "a function is missing");
    *libunwind = xmalloc(sizeof(loaded));
    **libunwind = loaded;
    return NULL;
}

void libunwind_free(struct libunwind *libunwind)
{
    if (libunwind && libunwind->space)
        libunwind->destroy_space(libunwind->space);
    free(libunwind);
}

/* libunwind says neither how it reached a frame nor why it stopped, so our tables are asked. */
static enum stack_end walk_frames(struct thread_walk *walk, unw_cursor_t *cursor)
{
    struct libunwind *libunwind = walk->libunwind;
    struct trace *trace = walk->trace;
    const struct site *site = site_find(libunwind->unwinder, walk->thread->registers.pc, true);
    while (trace->frames.count < DEFAULT_MAX_FRAMES) {
        struct trace_frame *callee = vector_last(&trace->frames);
        bool has_cfi = !site->source && site->kind != SITE_NO_RULE && site->kind != SITE_NOT_CODE;
        callee->signal_frame = site->kind == SITE_SIGRETURN;
        walk->read_failed = false;
        int status = libunwind->step(cursor);
        unw_word_t pc, sp;
        if (status <= 0 || libunwind->get_register(cursor, UNW_REG_IP, &pc) ||
            libunwind->get_register(cursor, UNW_REG_SP, &sp)) {
            if (!status && has_cfi && site->rule.kind == RULE_OUTERMOST)
                return END_OUTERMOST;
            return walk->read_failed && has_cfi ? END_UNREADABLE : END_NO_RULE;
        }
        if (sp <= callee->sp && !callee->signal_frame && !callee->exact_pc)
            return END_LOOP;
        site = site_find(libunwind->unwinder, pc, callee->signal_frame);
        if (site->kind == SITE_NOT_CODE && !has_cfi)
            return END_NO_RULE;
        trace->base = sp;
        if (site->kind == SITE_ENTRY) {
            trace->entry_of = site->source;
            trace->entry_pc = pc;
            return END_OUTERMOST;
        }
        vector_push(&trace->frames,
                    (struct trace_frame){pc, sp, .via = has_cfi ? VIA_CFI : VIA_FRAME_POINTER,
                                         .exact_pc = callee->signal_frame});
    }
    return END_FRAME_LIMIT;
}

void libunwind_thread(struct libunwind *libunwind, struct snapshot *snapshot,
                      const struct thread *thread, struct trace *trace)
{
    const struct unwind_world *world = &libunwind->unwinder->world;
    if (!thread_has_registers(thread)) {
        unwind_thread(libunwind->unwinder, snapshot, thread, trace);
        return;
    }
    uint64_t sp = thread->registers.value[world->arch->sp];
    *trace = (struct trace){.frames = trace->frames, .end = END_NO_RULE, .base = sp};
    trace->frames.count = 0;
    vector_push(&trace->frames, (struct trace_frame){thread->registers.pc, sp, .via = VIA_REGISTERS,
                                                     .exact_pc = true});
    if (!libunwind->space)
        new_space(libunwind);
    if (!libunwind->space)
        return;

    struct thread_walk walk = {libunwind, snapshot, thread, trace};
    enum guard_result result = guard_enter(
        (struct guard_subject){GUARD_UNWINDER, {(uint64_t)thread->tid}}, world->deadline);
    if (result != GUARD_OPEN) {
        trace->end = result == GUARD_TOO_SLOW ? END_DEADLINE : END_UNREADABLE;
        return;
    }
    unw_cursor_t cursor;
    if (libunwind->init(&cursor, libunwind->space, &walk) == 0)
        trace->end = walk_frames(&walk, &cursor);
    guard_leave();
}
