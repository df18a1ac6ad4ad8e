#include "runtimes/python/variables.h"

#include "base/text.h"
#include "runtimes/python/containers.h"

#define MAX_CALLS_SEARCHED 32

/* Best first. */
enum rank { RANK_IN_USE, RANK_GLOBAL, RANK_OF_GLOBAL, RANK_OF_CLASS, RANK_LOCAL };

struct name {
    enum rank rank;
    const char *owner; /* or NULL */
    const char *own;
};

static bool can_be_waited_for(const struct py_type *type)
{
    return type->flags & PY_TYPE_IS_CLASS || type->name[0] == '_';
}

static void offer(struct py_variables *variables, uint64_t object, struct name name)
{
    struct name *known = hash_map_pointer(&variables->names, object);
    if (known && name.own && name.rank < known->rank)
        *known = name;
    else if (!known && name.own)
        hash_map_put(&variables->names, object,
                     (uintptr_t)arena_copy(&variables->live->arena, &name, sizeof(name)));
}

static bool is_first_visit(struct py_variables *variables, uint64_t scope, enum rank rank)
{
    size_t before = variables->visited.count;
    hash_map_put(&variables->visited, scope + rank, 0);
    return variables->visited.count > before;
}

static void offer_attributes(struct py_variables *variables, uint64_t object, enum rank rank,
                             const char *owner)
{
    struct py_heap *live = variables->live;
    if (!owner || !is_first_visit(variables, object, rank))
        return;
    AUTO_OWNER(struct py_items, list) attributes = {0};
    py_attributes(live, object, &attributes);
    VECTOR_EACH (item, &attributes.list)
        if (can_be_waited_for(py_type_of(live, item->value)))
            offer(variables, item->value, (struct name){rank, owner, py_string(live, item->key)});
}

static void offer_globals(struct py_variables *variables, uint64_t globals, bool with_modules)
{
    struct py_heap *live = variables->live;
    if (!is_first_visit(variables, globals, with_modules ? RANK_OF_GLOBAL : RANK_GLOBAL))
        return;
    AUTO_OWNER(struct py_items, list) items = {0};
    py_dict_items(live, globals, &items);
    VECTOR_EACH (item, &items.list) {
        const struct py_type *type = py_type_of(live, item->value);
        bool is_class = type->flags & PY_TYPE_IS_TYPE &&
                        py_type_at(live, item->value)->flags & PY_TYPE_IS_CLASS;
        if (can_be_waited_for(type))
            offer(variables, item->value,
                  (struct name){RANK_GLOBAL, NULL, py_string(live, item->key)});
        if (with_modules ? same_string(type->name, "module") : is_class || can_be_waited_for(type))
            offer_attributes(variables, item->value, RANK_OF_GLOBAL, py_string(live, item->key));
    }
}

static void offer_locals(struct py_variables *variables, const struct script_call *call)
{
    struct py_heap *live = variables->live;
    for (size_t slot = 0; slot < py_code_of(call)->variable_count; slot++) {
        uint64_t value = py_call_variable(live, call, slot);
        const struct py_type *type = py_type_of(live, value);
        if (!can_be_waited_for(type))
            continue;
        const char *name = py_code_variable(live, py_code_of(call), slot);
        if (!same_string(name, "self"))
            offer(variables, value, (struct name){RANK_LOCAL, NULL, name});
        offer_attributes(variables, value, RANK_OF_CLASS, type->name);
    }
}

static struct name *search(struct py_variables *variables, const struct script_stack *stack,
                           uint64_t object, bool in_library, bool with_modules)
{
    size_t searched = 0;
    VECTOR_EACH (call, &stack->calls) {
        if (!py_code_of(call)->library_file == in_library || ++searched > MAX_CALLS_SEARCHED)
            continue;
        offer_globals(variables, py_get(variables->live, call->record, CALL_GLOBALS), with_modules);
        if (!with_modules)
            offer_locals(variables, call);
    }
    return hash_map_pointer(&variables->names, object);
}

const char *py_variable_name(struct py_variables *variables, const struct script_stack *stack,
                             uint64_t object)
{
    struct py_heap *live = variables->live;
    struct name *name = hash_map_pointer(&variables->names, object);
    if (!name || name->rank > RANK_GLOBAL)
        name = search(variables, stack, object, false, false);
    name = name ? name : search(variables, stack, object, false, true);
    name = name ? name : search(variables, stack, object, true, false);
    if (name && name->rank != RANK_IN_USE)
        *name = (struct name){
            RANK_IN_USE, NULL,
            name->owner ? arena_printf(&live->arena, "%s.%s", name->owner, name->own) : name->own};
    return name ? name->own : NULL;
}

void py_variables_free(struct py_variables *variables)
{
    hash_map_free(&variables->names);
    hash_map_free(&variables->visited);
}
