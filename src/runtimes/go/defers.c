#include "runtimes/go/defers.h"

#include "base/text.h"

#define WORD 8
#define MAX_OPEN_DEFERS 8
#define MAX_LISTED_DEFERS 4096
#define MAX_WRAPPER_SIZE 256
#define FRAME_SLOTS 16
#define READER_COUNT_OFFSET 16

/* A function's first defers are only bits in its frame, with their closures beside them. */
struct open_defers {
    uint32_t bits; /* offsets from sp */
    uint32_t closures[MAX_OPEN_DEFERS];
};

/* How a wrapper gets the lock: base, or the closure if that is 0; then each offset, and a load
 * between. */
struct operand {
    bool is_known;
    uint64_t base;
    unsigned loads;
    int64_t offsets[4];
};

struct wrapper {
    struct operand lock;
    bool is_shared;
};

static uint32_t next_varint(const uint8_t **at, const uint8_t *end)
{
    uint32_t value = 0;
    for (unsigned shift = 0; *at < end && shift < 32; shift += 7) {
        value |= (uint32_t)(**at & 0x7f) << shift;
        if (!(*(*at)++ & 0x80))
            break;
    }
    return value;
}

static const struct open_defers *read_open_defers(struct go_defers *defers, uint64_t address)
{
    struct go_function function;
    uint64_t data;
    int32_t size;
    uint8_t bytes[64];
    if (!go_code_function_at(defers->code, address, &function) ||
        !go_function_data(&function, GO_OPEN_DEFERS_DATA, &data) ||
        !go_frame_size(&function, address, &size) || size < WORD)
        return NULL;
    const uint8_t *at = bytes,
                  *end = bytes + module_read(function.image->module, data, bytes, sizeof(bytes));
    uint32_t top = (uint32_t)size - WORD; // Below the saved frame pointer.
    struct open_defers found = {top - next_varint(&at, end)};
    uint32_t second = next_varint(&at, end);
    bool lists_each = layout_has(&defers->layout->fields, DEFER_IS_OPEN); // Up to Go 1.21.
    for (uint32_t i = lists_each ? MIN(second, MAX_OPEN_DEFERS) : MAX_OPEN_DEFERS; i-- > 0;)
        found.closures[i] = top - (lists_each ? next_varint(&at, end) : second - i * WORD);
    return found.bits < top ? arena_copy(&defers->arena, &found, sizeof(found)) : NULL;
}

static struct operand place_of(const struct operand *registers, struct move move)
{
    if (move.base == NO_REGISTER)
        return (struct operand){move.amount != 0, (uint64_t)move.amount};
    struct operand operand = registers[move.base];
    operand.offsets[operand.loads] += move.amount;
    return operand;
}

/* Follows moves, loads and additions, which is all that the compiler needs to pass a lock. */
static void emulate(struct operand *registers, const struct arch *arch, struct move move)
{
    if (move.kind != MOVE_VALUE && move.kind != MOVE_LOAD && move.kind != MOVE_STORE)
        return;
    // Without optimization, values go by way of the frame.
    struct operand *reg = &registers[move.reg],
                   *slot = &registers[MAX_REGISTERS + (uint64_t)move.amount / WORD % FRAME_SLOTS];
    if (move.base == arch->sp && move.kind != MOVE_VALUE) {
        *(move.kind == MOVE_STORE ? slot : reg) = *(move.kind == MOVE_STORE ? reg : slot);
    } else if (move.kind != MOVE_STORE) {
        *reg = place_of(registers, move);
        reg->is_known &= reg->loads + (move.kind == MOVE_LOAD) < ARRAY_SIZE(reg->offsets);
        reg->loads += reg->is_known && move.kind == MOVE_LOAD;
    }
}

static bool is_unlock(const char *name)
{
    return string_in(
        name, LIST("sync.(*Mutex).Unlock", "sync.(*RWMutex).Unlock", "sync.(*RWMutex).RUnlock"));
}

/* The function's first call is the unlock, or else the first atomic addition is, inlined. */
static const struct wrapper *read_wrapper(struct go_defers *defers, uint64_t entry)
{
    const struct go_abi *abi = defers->code->abi;
    struct go_function function;
    uint8_t bytes[MAX_WRAPPER_SIZE];
    if (!go_code_function_at(defers->code, entry, &function) || function.entry != entry)
        return NULL;
    struct module *module = function.image->module;
    struct span code = go_function_code(&function, bytes, sizeof(bytes));
    struct operand registers[MAX_REGISTERS + FRAME_SLOTS] = {0};
    registers[abi->closure].is_known = true;
    struct instruction instruction;
    for (uint64_t at = entry; module->arch->decode(code, at, &instruction);
         at += instruction.length) {
        bool is_atomic = instruction.move.kind == MOVE_ATOMIC;
        if (instruction.flow != FLOW_CALL && !is_atomic) {
            emulate(registers, module->arch, instruction.move);
            continue;
        }
        struct code_names names = {&defers->arena};
        uint64_t named = is_atomic ? at : instruction.target;
        struct wrapper wrapper = {is_atomic ? place_of(registers, instruction.move)
                                            : registers[abi->first_argument]};
        const char *unlock = NULL, *called = NULL;
        if (go_code_function_at(defers->code, named, &function) &&
            go_names_at(&function, named, &names))
            VECTOR_EACH (name, &names.chain) {
                unlock = is_unlock(name->function) ? name->function : unlock;
                called = name->function;
            }
        vector_free(&names.chain);
        // The race detector's calls come first.
        if (called && starts_with(called, "runtime.race"))
            continue;
        wrapper.is_shared = unlock && ends_with(unlock, "RUnlock");
        wrapper.lock.offsets[wrapper.lock.loads] -=
            is_atomic && wrapper.is_shared ? READER_COUNT_OFFSET : 0;
        return unlock && wrapper.lock.is_known
                   ? arena_copy(&defers->arena, &wrapper, sizeof(wrapper))
                   : NULL;
    }
    return NULL;
}

static void add_closure(struct go_defers *defers, uint64_t closure, uint64_t sp,
                        struct go_claims *claims)
{
    struct remote memory = {.memory = defers->memory};
    uint64_t entry = closure ? remote_word(&memory, closure) : 0;
    if (!hash_map_find(&defers->wrappers, entry)) {
        const struct wrapper *read = read_wrapper(defers, entry);
        hash_map_put(&defers->wrappers, entry, (uintptr_t)read);
    }
    const struct wrapper *wrapper = hash_map_pointer(&defers->wrappers, entry);
    if (!wrapper)
        return;
    uint64_t lock =
        (wrapper->lock.base ? wrapper->lock.base : closure) + (uint64_t)wrapper->lock.offsets[0];
    for (unsigned load = 1; load <= wrapper->lock.loads; load++)
        lock = remote_word(&memory, lock) + (uint64_t)wrapper->lock.offsets[load];
    vector_push(&claims->list, (struct go_claim){lock, sp, wrapper->is_shared});
}

bool go_claims_in_frame(struct go_defers *defers, uint64_t address, uint64_t sp,
                        struct go_claims *claims)
{
    if (!hash_map_find(&defers->frames, address)) {
        const struct open_defers *read = read_open_defers(defers, address);
        hash_map_put(&defers->frames, address, (uintptr_t)read);
    }
    const struct open_defers *open = hash_map_pointer(&defers->frames, address);
    uint8_t bits = 0;
    if (open)
        memory_read(defers->memory, sp + open->bits, &bits, 1);
    for (unsigned i = 0; bits >> i; i++)
        if (bits >> i & 1)
            add_closure(
                defers,
                remote_word(&(struct remote){.memory = defers->memory}, sp + open->closures[i]), sp,
                claims);
    return open;
}

void go_claims_in_list(struct go_defers *defers, uint64_t first, struct go_claims *claims)
{
    struct remote memory = {&defers->layout->fields, defers->memory};
    for (size_t count = 0; first && count < MAX_LISTED_DEFERS; count++) {
        add_closure(defers, remote_get(&memory, first, DEFER_FUNCTION),
                    remote_get(&memory, first, DEFER_SP), claims);
        first = remote_get(&memory, first, DEFER_NEXT);
    }
}

void go_defers_free(struct go_defers *defers)
{
    hash_map_free(&defers->frames);
    hash_map_free(&defers->wrappers);
    arena_free(&defers->arena);
}
