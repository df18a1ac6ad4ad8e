/* Code that is known by its bytes. Calls are matched backwards, which no disassembler does. */
#include "arch/x86_64.h"

#include <string.h>

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BND "\xf2"
#define CALL_RELATIVE "\xe8"
#define CALL_SLOT "\xff\x15"
#define JUMP_RELATIVE "\xe9"
#define JUMP_SLOT "\xff\x25"
#define PUSH_SLOT "\xff\x35"
#define PUSH_CONSTANT "\x68"
#define SYSCALL "\x0f\x05"
#define CLEAR_EBP "\x31\xed"

/* How far apart the steps of a clone routine are, at most. */
#define CLONE_SETUP_BYTES 40
#define CLONE_TAIL_BYTES 20

#define HAS(code, address, literal) has_bytes(code, address, literal, sizeof(literal) - 1)

static bool covers(struct span code, uint64_t address, size_t size)
{
    return size <= code.size && address - code.start <= code.size - size;
}

static bool has_bytes(struct span code, uint64_t address, const char *bytes, size_t size)
{
    return covers(code, address, size) && !memcmp(code.bytes + (address - code.start), bytes, size);
}

/* What the displacement in the last four bytes of an instruction refers to. */
static uint64_t relative_target(struct span code, uint64_t end)
{
    int32_t displacement;
    memcpy(&displacement, code.bytes + (end - code.start) - 4, sizeof(displacement));
    return end + (uint64_t)(int64_t)displacement;
}

bool x86_64_is_sigreturn(struct span code)
{
    return HAS(code, code.start, "\x48\xc7\xc0\x0f\0\0\0" SYSCALL) ||
           HAS(code, code.start, "\xb8\x0f\0\0\0" SYSCALL);
}

/* Whether exactly these bytes are a call through a register or memory, without its prefixes. */
static bool is_indirect_call(const uint8_t *bytes, size_t size)
{
    unsigned mode = bytes[1] >> 6, operation = bytes[1] >> 3 & 7, base = bytes[1] & 7;
    if (bytes[0] != 0xff || operation != 2)
        return false;
    if (mode == 3)
        return size == 2;
    bool indexed = base == 4;
    if (indexed && size < 3)
        return false;
    if (indexed)
        base = bytes[2] & 7;
    size_t displacement = mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
    return size == 2 + indexed + displacement;
}

struct call_site x86_64_call_before(struct span code)
{
    uint64_t end = code.start + code.size;
    if (HAS(code, end - 6, CALL_SLOT))
        return (struct call_site){CALL_THROUGH_SLOT, relative_target(code, end)};
    bool indirect = false;
    for (size_t size = 2; size <= MIN(code.size, arch_x86_64.longest_call); size++)
        indirect |= is_indirect_call(code.bytes + code.size - size, size);
    if (HAS(code, end - 5, CALL_RELATIVE))
        return (struct call_site){CALL_DIRECT, relative_target(code, end), indirect};
    return (struct call_site){indirect ? CALL_INDIRECT : CALL_NONE};
}

static uint64_t skip_prefixes(struct span code, uint64_t address)
{
    address += HAS(code, address, ENDBR64) ? 4 : 0;
    return address + HAS(code, address, BND);
}

struct call_site x86_64_stub_jump(struct span code)
{
    uint64_t jump = skip_prefixes(code, code.start);
    if (HAS(code, jump, JUMP_SLOT) && covers(code, jump, 6))
        return (struct call_site){CALL_THROUGH_SLOT, relative_target(code, jump + 6)};
    return (struct call_site){CALL_NONE};
}

/* A lazy stub pushes its index and jumps to the first stub, which pushes the link map. */
unsigned x86_64_stub_depth(struct span code, uint64_t pc)
{
    uint64_t at = skip_prefixes(code, pc);
    if (HAS(code, at, JUMP_SLOT))
        return HAS(code, pc - 6, PUSH_SLOT) ? 24 : 8;
    if (HAS(code, at, PUSH_SLOT) && HAS(code, skip_prefixes(code, at + 6), JUMP_SLOT))
        return 16;
    if (HAS(code, at, PUSH_CONSTANT) && HAS(code, skip_prefixes(code, at + 5), JUMP_RELATIVE))
        return 8;
    if (HAS(code, at, JUMP_RELATIVE) && HAS(code, pc - 5, PUSH_CONSTANT))
        return 16;
    return 0;
}

static bool is_clone_call(struct span code, uint64_t address)
{
    if (!HAS(code, address, SYSCALL))
        return false;
    /* The number of clone or clone3 goes to eax in glibc, and to al in musl. */
    for (uint64_t at = address - CLONE_SETUP_BYTES; at != address; at++)
        if (HAS(code, at, "\xb8\x38\0\0\0") || HAS(code, at, "\xb8\xb3\x01\0\0") ||
            HAS(code, at, "\x31\xc0\xb0\x38"))
            return true;
    return false;
}

enum clone_position x86_64_clone_position(struct span code, uint64_t pc)
{
    bool chain_ended = false;
    for (unsigned back = 2; back <= CLONE_TAIL_BYTES; back++) {
        if (is_clone_call(code, pc - back))
            return chain_ended ? CLONE_CHILD_SIDE : CLONE_EITHER_SIDE;
        chain_ended |= HAS(code, pc - back, CLEAR_EBP);
    }
    return CLONE_ELSEWHERE;
}
