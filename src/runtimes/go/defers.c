#include "runtimes/go/defers.h"

#include "base/text.h"

#define WORD 8
#define MAX_OPEN_DEFERS 8
#define MAX_LISTED_DEFERS 4096
#define MAX_WRAPPER_SIZE 256
#define DIRECT_CALL 0xe8
#define REGISTERS 16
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

/* The memory operand that a ModRM byte names, where it has a base and a displacement alone. */
static struct operand memory_operand(const struct operand *registers, const uint8_t *modrm,
                                     unsigned rex, uint64_t referenced)
{
    unsigned mode = *modrm >> 6, base = *modrm & 7;
    if (referenced || base == 4)
        return (struct operand){referenced != 0, referenced};
    struct operand operand = registers[base | (rex & 1) << 3];
    int32_t wide;
    memcpy(&wide, modrm + 1, sizeof(wide));
    operand.offsets[operand.loads] += mode == 1 ? (int8_t)modrm[1] : mode == 2 ? wide : 0;
    return operand;
}

/* Follows moves, loads and additions, which is all that the compiler needs to pass a lock. */
static void emulate(struct operand *registers, const uint8_t *bytes, uint64_t referenced)
{
    enum {
        ADD_TO_RAX = 0x05,
        WITH_WIDE = 0x81,
        WITH_BYTE = 0x83,
        STORE = 0x89,
        LOAD = 0x8b,
        LEA = 0x8d
    };
    unsigned rex = bytes[0], opcode = bytes[1], modrm = bytes[2];
    if ((rex & 0xf8) != 0x48)
        return;
    struct operand *named = &registers[(modrm >> 3 & 7) | (rex & 4) << 1];
    struct operand *other =
        opcode == ADD_TO_RAX ? registers : &registers[(modrm & 7) | (rex & 1) << 3];
    int32_t wide;
    memcpy(&wide, bytes + (opcode == ADD_TO_RAX ? 2 : 3), sizeof(wide));
    bool is_direct = modrm >> 6 == 3;
    if (opcode == ADD_TO_RAX ||
        ((opcode == WITH_WIDE || opcode == WITH_BYTE) && modrm >> 3 == 0x18)) {
        other->offsets[other->loads] += opcode == WITH_BYTE ? (int8_t)wide : wide;
    } else if ((opcode == STORE || opcode == LOAD) && (modrm & 7) == 4 && modrm >> 6 < 2 &&
               bytes[3] == 0x24) {
        // Without optimization, values go by way of the frame.
        struct operand *slot =
            &registers[REGISTERS + (modrm >> 6 ? bytes[4] : 0) / WORD % FRAME_SLOTS];
        *(opcode == STORE ? slot : named) = *(opcode == STORE ? named : slot);
    } else if (opcode == STORE && is_direct) {
        *other = *named;
    } else if (opcode == LOAD || opcode == LEA) {
        *named = is_direct ? *other : memory_operand(registers, bytes + 2, rex, referenced);
        bool loads = opcode == LOAD && !is_direct;
        named->is_known &= named->loads + loads < ARRAY_SIZE(named->offsets);
        named->loads += named->is_known && loads;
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
    enum { RAX = 0, RDX = 2 }; // As instructions number them.
    struct go_function function;
    uint8_t bytes[MAX_WRAPPER_SIZE + 16] = {0};
    if (!go_code_function_at(defers->code, entry, &function) || function.entry != entry)
        return NULL;
    struct module *module = function.image->module;
    struct span code = {
        entry, module_read(module, entry, bytes, MIN(function.end - entry, MAX_WRAPPER_SIZE)),
        bytes};
    struct operand registers[REGISTERS + FRAME_SLOTS] = {[RDX] = {true}};
    struct instruction instruction;
    for (uint64_t at = entry; module->arch->decode(code, at, &instruction);
         at += instruction.length) {
        const uint8_t *here = bytes + (at - entry);
        unsigned rex = (here[1] & 0xf0) == 0x40 ? here[1] : 0;
        bool is_atomic = here[0] == 0xf0 && here[1 + !!rex] == 0x0f && here[2 + !!rex] == 0xc1;
        if (instruction.flow != FLOW_CALL && !is_atomic) {
            emulate(registers, here, instruction.referenced);
            continue;
        }
        struct code_names names = {&defers->arena};
        int32_t distance;
        memcpy(&distance, here + 1, sizeof(distance));
        uint64_t named = here[0] == DIRECT_CALL ? at + instruction.length + (uint64_t)distance : at;
        struct wrapper wrapper = {
            is_atomic ? memory_operand(registers, here + 3 + !!rex, rex, instruction.referenced)
                      : registers[RAX]};
        const char *unlock = NULL;
        if ((is_atomic || named != at) && go_code_function_at(defers->code, named, &function) &&
            go_names_at(&function, named, &names))
            VECTOR_EACH (name, &names.chain)
                unlock = is_unlock(name->function) ? name->function : unlock;
        vector_free(&names.chain);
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
