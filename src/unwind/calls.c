#include "unwind/calls.h"

#include "unwind/sites.h"

#define LONGEST_STUB 16
#define LARGEST_INTERPRETER_FRAME (64 * KIB)

/* The main stack is at the top of the address space, so the maps tell how wide that is. */
uint64_t return_address_mask(const struct arch *arch, const struct maps *maps)
{
    if (!arch->signs_return_addresses || !maps->list.count)
        return UINT64_MAX;
    return UINT64_MAX >> __builtin_clzll((vector_last(&maps->list)->end - 1) | 1);
}

size_t unwinder_read_code(struct unwinder *unwinder, uint64_t address, void *buffer, size_t size)
{
    struct module *module = module_set_find(unwinder->world.modules, address);
    size_t got = module ? module_read(module, address, buffer, size) : 0;
    struct memory *live = unwinder->world.code;
    return got || !live ? got : live->read(live, address, buffer, size);
}

struct span code_around(struct unwinder *unwinder, uint64_t pc, size_t before, size_t after,
                        uint8_t *buffer)
{
    const struct mapping *mapping = maps_find(unwinder->world.maps, pc - !after);
    if (!mapping || !mapping->executable)
        return (struct span){pc, 0, buffer};
    uint64_t start = pc - MIN(before, pc - mapping->start);
    size_t size = pc - start + MIN(after, mapping->end - pc);
    return (struct span){start, unwinder_read_code(unwinder, start, buffer, size), buffer};
}

static bool read_slot(struct unwinder *unwinder, uint64_t slot, uint64_t *target)
{
    return unwinder->world.code && memory_read_u64(unwinder->world.code, slot, target) &&
           maps_is_code(unwinder->world.maps, *target);
}

uint64_t resolve_stub(struct unwinder *unwinder, uint64_t address)
{
    uint8_t bytes[LONGEST_STUB];
    struct span code = code_around(unwinder, address, 0, sizeof(bytes), bytes);
    struct call_site jump = unwinder->world.arch->stub_jump(code);
    uint64_t target;
    bool resolved = jump.kind == CALL_THROUGH_SLOT && read_slot(unwinder, jump.target, &target);
    return resolved ? target : address;
}

static struct call_site read_call(struct unwinder *unwinder, uint64_t return_address)
{
    const struct arch *arch = unwinder->world.arch;
    uint8_t bytes[CODE_CONTEXT];
    struct span code = code_around(unwinder, return_address, arch->longest_call, 0, bytes);
    if (code.start + code.size != return_address)
        return (struct call_site){CALL_NONE};

    struct call_site call = arch->call_before(code);
    uint64_t target;
    if (call.kind == CALL_THROUGH_SLOT && read_slot(unwinder, call.target, &target))
        return (struct call_site){CALL_DIRECT, target};
    if (call.kind == CALL_DIRECT && !maps_is_code(unwinder->world.maps, call.target))
        return (struct call_site){call.or_indirect ? CALL_INDIRECT : CALL_NONE};
    if (call.kind == CALL_DIRECT)
        call.target = resolve_stub(unwinder, call.target);
    return call;
}

struct call_site unwinder_call_before(struct unwinder *unwinder, uint64_t return_address)
{
    const struct call_site *known = hash_map_pointer(&unwinder->calls, return_address);
    if (known)
        return *known;
    if (!maps_is_code(unwinder->world.maps, return_address - 1))
        return (struct call_site){CALL_NONE};
    struct call_site call = read_call(unwinder, return_address);
    known = arena_copy(&unwinder->arena, &call, sizeof(call));
    hash_map_put(&unwinder->calls, return_address, (uintptr_t)known);
    return call;
}

/* A generated interpreter may push a return address and jump. Its frames are chained, though. */
static bool is_interpreter_frame(const struct walk *walk, const struct cursor *frame)
{
    const struct unwind_world *world = &walk->unwinder->world;
    uint64_t fp = frame->registers.value[walk->arch->fp], next_return;
    return !module_set_find(world->modules, frame->registers.pc) &&
           register_known(&frame->registers, walk->arch->fp) && fp % word_size(walk) == 0 &&
           fp - cursor_sp(walk, frame) < LARGEST_INTERPRETER_FRAME &&
           walk_read_word(walk, fp + word_size(walk), &next_return) &&
           maps_is_code(world->maps, next_return);
}

bool is_return_address(struct unwinder *unwinder, uint64_t pc)
{
    if (!maps_is_code(unwinder->world.maps, pc))
        return false;
    if (unwinder_call_before(unwinder, pc).kind != CALL_NONE)
        return true;
    enum site_kind kind = site_find(unwinder, pc, false)->kind;
    return kind == SITE_SIGRETURN || kind == SITE_ENTRY;
}

bool could_be_caller(const struct walk *walk, const struct cursor *caller)
{
    uint64_t pc = caller->registers.pc;
    return is_return_address(walk->unwinder, pc) ||
           (maps_is_code(walk->unwinder->world.maps, pc) && is_interpreter_frame(walk, caller));
}
