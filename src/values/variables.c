#include "values/variables.h"

#include "symbolize/dwarf_index.h"

#include <dwarf.h>

struct collection {
    uint64_t address; /* in the file */
    struct arena *names;
    unsigned depth;
    bool is_in_prologue;
    bool is_in_call;
    VECTOR(struct variable) list;
};

static bool find_expression(Dwarf_Die *die, unsigned name, uint64_t address,
                            struct expression *found)
{
    if (dwarf_attr(die, name, &found->attribute) &&
        dwarf_getlocation_addr(&found->attribute, address, &found->ops, &found->count, 1) == 1)
        return true;
    found->count = 0;
    return false;
}

/* clang leaves an argument in its register up to the end of the call that overwrites it. */
static void look_past_call(Dwarf_Die *die, uint64_t return_address, struct expression *location)
{
    struct expression after;
    if (location->count == 1 && location->ops->atom >= DW_OP_reg0 &&
        location->ops->atom <= DW_OP_reg31 &&
        find_expression(die, DW_AT_location, return_address, &after) && after.count == 2 &&
        (after.ops->atom == DW_OP_entry_value || after.ops->atom == DW_OP_GNU_entry_value))
        *location = after;
}

static void add_variable(struct collection *collection, Dwarf_Die *die)
{
    struct variable variable = {die_name(die), .depth = collection->depth,
                                .is_parameter = dwarf_tag(die) == DW_TAG_formal_parameter};
    if (!*variable.name || !type_of(die, &variable.type))
        return;
    struct expression *location = &variable.location;
    if (!find_expression(die, DW_AT_location, collection->address, location))
        variable.is_constant = dwarf_attr_integrate(die, DW_AT_const_value, &location->attribute);
    // One location for the whole function holds only once the prologue has put it there.
    else if (collection->is_in_prologue &&
             dwarf_whatform(&location->attribute) == DW_FORM_exprloc && location->count &&
             location->ops->atom == DW_OP_fbreg)
        location->count = 0;
    else if (collection->is_in_call && variable.is_parameter)
        look_past_call(die, collection->address + 1, location);
    variable.name = arena_strdup(collection->names, variable.name);
    vector_push(&collection->list, variable);
}

static bool find_instance(Dwarf_Die *scope, Dwarf_Die *abstract, Dwarf_Die *instance)
{
    EACH_CHILD (child, scope) {
        Dwarf_Die origin;
        if (dwarf_tag(&child) == DW_TAG_formal_parameter &&
            die_follow(&child, DW_AT_abstract_origin, &origin) && origin.addr == abstract->addr) {
            *instance = child;
            return true;
        }
        if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack &&
            find_instance(&child, abstract, instance))
            return true;
    }
    return false;
}

/* An inlined or cloned function has only some of the original's parameters, in any order. */
static void add_parameters(struct collection *collection, Dwarf_Die *scope, Dwarf_Die *original,
                           bool is_pack)
{
    EACH_CHILD (child, original) {
        Dwarf_Die instance = child;
        if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack && !is_pack)
            add_parameters(collection, scope, &child, true);
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        find_instance(scope, &child, &instance);
        add_variable(collection, &instance);
    }
}

static bool is_in_prologue(Dwarf_Die *function, uint64_t address)
{
    Dwarf_Addr *ends = NULL, entry;
    bool is_before = dwarf_entrypc(function, &entry) == 0 &&
                     dwarf_entry_breakpoints(function, &ends) > 0 && address >= entry &&
                     address < ends[0];
    free(ends);
    return is_before;
}

static const struct frame_place *read_place(struct value_reader *reader, struct module *module,
                                            const struct trace_frame *frame)
{
    struct dwarf_index *index = dwarf_index_of(module);
    struct collection collection = {trace_frame_address(frame) - module->bias,
                                    reader->names ? reader->names : &reader->arena};
    struct dwarf_place found;
    if (!index || !dwarf_index_find(index, collection.address, &found) || !found.has_function)
        return NULL;
    // Its DWARF does not say which registers a call has overwritten.
    if (dwarf_srclang(&found.unit) == DW_LANG_Go)
        return NULL;
    struct frame_place place = {module, found.function};
    find_expression(&found.function, DW_AT_frame_base, collection.address, &place.frame_base);
    collection.is_in_prologue =
        frame->exact_pc && is_in_prologue(&found.function, collection.address);
    collection.is_in_call = !frame->exact_pc;
    struct open_scopes scopes;
    find_open_scopes(&found.function, collection.address, &scopes);
    for (Dwarf_Die *scope = scopes.dies; scope < scopes.dies + scopes.count; scope++) {
        if (scope_is_call(scope)) {
            Dwarf_Die original = *scope;
            die_follow(scope, DW_AT_abstract_origin, &original);
            collection.depth = place.call_count++;
            add_parameters(&collection, scope, &original, false);
        }
        if (!reader->wants_locals)
            continue;
        EACH_CHILD (child, scope)
            if (dwarf_tag(&child) == DW_TAG_variable)
                add_variable(&collection, &child);
    }
    place.variable_count = collection.list.count;
    if (place.variable_count)
        place.variables = arena_copy(&reader->arena, collection.list.items,
                                     collection.list.count * sizeof(*place.variables));
    vector_free(&collection.list);
    return arena_copy(&reader->arena, &place, sizeof(place));
}

static struct module *module_of(const struct frame_view *view)
{
    const struct trace_frame *frame = &view->trace->frames.items[view->index];
    return frame->registers && !frame->guessed && frame->via != VIA_INFERRED
               ? module_set_find(view->reader->modules, trace_frame_address(frame))
               : NULL;
}

const struct frame_place *frame_place_of(const struct frame_view *view)
{
    const struct trace_frame *frame = &view->trace->frames.items[view->index];
    struct module *module = module_of(view);
    uint64_t key = frame->pc << 1 | frame->exact_pc;
    if (!module)
        return NULL;
    if (!hash_map_find(&view->reader->places, key)) {
        const struct frame_place *place = read_place(view->reader, module, frame);
        hash_map_put(&view->reader->places, key, (uintptr_t)place);
    }
    return hash_map_pointer(&view->reader->places, key);
}

void frame_visit(const struct frame_view *view,
                 void (*work)(void *argument, const struct frame_view *view,
                              const struct frame_place *place),
                 void *argument)
{
    struct module *module = module_of(view);
    if (!module || module->needs_only_symbols)
        return;
    IN_MODULE (module, GUARD_DEBUG_INFO) {
        const struct frame_place *place = frame_place_of(view);
        if (place)
            work(argument, view, place);
    }
}

bool frame_caller(const struct frame_view *view, struct frame_view *caller)
{
    *caller = *view;
    while (++caller->index < view->trace->frames.count)
        if (!view->trace->frames.items[caller->index].logical)
            return true;
    return false;
}

bool frame_read(const struct frame_view *view, uint64_t address, void *buffer, size_t size)
{
    return memory_read(view->stack, address, buffer, size) ||
           memory_read(view->reader->live, address, buffer, size);
}

void value_reader_free(struct value_reader *reader)
{
    hash_map_free(&reader->places);
    key_map_free(&reader->call_sites);
    hash_map_free(&reader->shapes);
    hash_map_free(&reader->texts);
    key_map_free(&reader->descriptions);
    text_free(&reader->scratch);
    arena_free(&reader->arena);
}
