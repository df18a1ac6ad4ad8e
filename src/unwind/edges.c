#include "unwind/edges.h"

#include "unwind/calls.h"

#define LARGEST_FUNCTION MIB
#define MOST_TAIL_CALLS 3
#define MOST_EXITS 16

/* Where a function jumps out of itself: tail calls, and the cold parts that were split off. */
struct exits {
    struct symbol_match function;
    bool listed;
    bool open; /* there may be more than these */
    size_t count;
    uint64_t targets[MOST_EXITS];
};

bool function_at(struct unwinder *unwinder, uint64_t address, struct symbol_match *function)
{
    struct module *module = module_set_find(unwinder->world.modules, address);
    return module && module_function_at(module, address, function) &&
           address - function->address < function->size;
}

struct span function_code(struct unwinder *unwinder, uint64_t address, uint8_t **buffer)
{
    struct symbol_match function;
    if (!function_at(unwinder, address, &function) || function.size > LARGEST_FUNCTION)
        return (struct span){0};
    *buffer = xmalloc(function.size);
    return code_around(unwinder, function.address, 0, function.size, *buffer);
}

static void add_exit(struct exits *exits, uint64_t target)
{
    if (target - exits->function.address < exits->function.size)
        return;
    for (size_t i = 0; i < exits->count; i++)
        if (exits->targets[i] == target)
            return;
    if (exits->count < MOST_EXITS)
        exits->targets[exits->count++] = target;
    else
        exits->open = true;
}

static void list_exits(struct unwinder *unwinder, struct exits *exits)
{
    AUTO_FREE(uint8_t) buffer = NULL;
    struct span code = function_code(unwinder, exits->function.address, &buffer);
    struct instruction instruction;
    uint64_t address = code.start;
    for (; unwinder->world.arch->decode(code, address, &instruction);
         address += instruction.length) {
        if (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH)
            add_exit(exits, instruction.target);
        exits->open |= instruction.flow == FLOW_JUMP_SLOT || instruction.flow == FLOW_JUMP_INDIRECT;
    }
    exits->open |= address != exits->function.address + exits->function.size;
    exits->listed = true;
}

/* The entry for the function around address, with size 0 if its bounds are unknown. */
static struct exits *exits_at(struct unwinder *unwinder, uint64_t address)
{
    struct exits *exits = hash_map_pointer(&unwinder->exits, address);
    if (exits)
        return exits;
    exits = arena_alloc(&unwinder->arena, sizeof(*exits));
    if (!function_at(unwinder, address, &exits->function))
        exits->function.size = 0;
    hash_map_put(&unwinder->exits, address, (uintptr_t)exits);
    return exits;
}

static enum edge reaches(struct unwinder *unwinder, uint64_t target, uint64_t callee_address,
                         unsigned jumps_left)
{
    struct exits *exits = exits_at(unwinder, target);
    if (!exits->function.size)
        return EDGE_POSSIBLE;
    if (callee_address - exits->function.address < exits->function.size)
        return EDGE_VERIFIED;
    if (!exits->listed)
        list_exits(unwinder, exits);

    enum edge best = exits->open || (exits->count && !jumps_left) ? EDGE_POSSIBLE : EDGE_WRONG;
    for (size_t i = 0; jumps_left && i < exits->count && best != EDGE_VERIFIED; i++) {
        uint64_t next = resolve_stub(unwinder, exits->targets[i]);
        enum edge edge = reaches(unwinder, next, callee_address, jumps_left - 1);
        best = MAX(best, edge);
    }
    return best;
}

enum edge edge_judge(struct unwinder *unwinder, uint64_t return_address, uint64_t callee_address)
{
    if (!is_return_address(unwinder, return_address))
        return EDGE_WRONG;
    struct call_site call = unwinder_call_before(unwinder, return_address);
    if (call.kind != CALL_DIRECT)
        return EDGE_POSSIBLE;
    enum edge edge = reaches(unwinder, call.target, callee_address, MOST_TAIL_CALLS);
    return edge == EDGE_WRONG && call.or_indirect ? EDGE_POSSIBLE : edge;
}

enum edge edge_judge_caller(const struct walk *walk, const struct cursor *caller,
                            uint64_t callee_address)
{
    if (is_return_address(walk->unwinder, caller->registers.pc))
        return edge_judge(walk->unwinder, caller->registers.pc, callee_address);
    return could_be_caller(walk, caller) ? EDGE_POSSIBLE : EDGE_WRONG;
}
