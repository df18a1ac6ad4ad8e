#include "runtimes/rust/guards.h"

#include "base/text.h"
#include "values/locations.h"

#include <dwarf.h>

struct search {
    size_t thread;
    struct rust_guards *guards;
    const char *const *types;
    uint64_t self;
};

static bool read_pointer(const struct frame_view *view, const struct frame_place *place,
                         const struct variable *variable, uint64_t offset, uint64_t *pointer)
{
    struct value value;
    Dwarf_Die type = variable->type;
    variable_read(view, place, variable, type_size(&type) ?: sizeof(*pointer), &value);
    return value_number(&value, offset, sizeof(*pointer), pointer) && *pointer;
}

static void find_in_frame(void *argument, const struct frame_view *view,
                          const struct frame_place *place)
{
    struct search *search = argument;
    for (size_t i = 0; i < place->variable_count; i++) {
        const struct variable *variable = &place->variables[i];
        struct member pointer = {variable->type}, lock = {0};
        const char *type = die_name(&pointer.type);
        uint64_t address;
        if (!string_matches(type,
                            LIST("MutexGuard<*", "RwLockReadGuard<*", "RwLockWriteGuard<*")) ||
            !member_enter(&pointer, "lock|inner_lock|mutex|rwlock") ||
            dwarf_tag(&pointer.type) != DW_TAG_pointer_type ||
            !type_of(&pointer.type, &lock.type) ||
            !read_pointer(view, place, variable, pointer.offset, &address))
            continue;
        member_enter(&lock, "inner|raw");
        address += lock.offset;
        vector_push(&search->guards->list,
                    (struct rust_guard){{address, address + type_size(&lock.type)},
                                        search->thread,
                                        starts_with(type, "RwLockRead")});
    }
}

void rust_find_guards(struct frame_view view, size_t thread, struct rust_guards *guards)
{
    for (; view.index < view.trace->frames.count; view.index++)
        frame_visit(&view, find_in_frame, &(struct search){thread, guards});
}

static void find_self_in_frame(void *argument, const struct frame_view *view,
                               const struct frame_place *place)
{
    struct search *search = argument;
    for (size_t i = 0; !search->self && i < place->variable_count; i++) {
        const struct variable *variable = &place->variables[i];
        Dwarf_Die type = variable->type;
        if (same_string(variable->name, "self") && dwarf_tag(&type) == DW_TAG_pointer_type &&
            type_of(&type, &type) && string_in(die_name(&type), search->types))
            read_pointer(view, place, variable, 0, &search->self);
    }
}

uint64_t rust_find_self(struct frame_view view, const char *const *types)
{
    struct search search = {.types = types};
    for (; !search.self && view.index < view.trace->frames.count; view.index++)
        frame_visit(&view, find_self_in_frame, &search);
    return search.self;
}
