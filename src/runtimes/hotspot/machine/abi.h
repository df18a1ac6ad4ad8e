/* What differs between HotSpot's architectures. From frame_*.hpp and macroAssembler_*.cpp. */
#pragma once

#include "arch/arch.h"
#include "snapshot/memory.h"

/* A place in a blob of code whose frames have one size. */
struct compiled_frame {
    uint64_t pc;
    bool exact_pc;
    bool is_method;
    uint64_t prologue_end;
    int64_t size;    /* up to the caller's sp */
    bool has_record; /* at its top stand the caller's frame pointer and the return address */
};

struct hotspot_abi {
    unsigned bytecode_register;
    /* In words from an interpreted frame's frame pointer. */
    int locals_slot, bytecode_slot, bytecode_slot_in_8;
    /* Generational ZGC has all of a pointer's four colour bits set but one, and a fixed shift. */
    bool has_inverted_colours;
    /* Corrects a whole frame to as much as there is at its pc. False if that cannot be told. */
    bool (*measure)(struct memory *code, struct compiled_frame *frame);
};

extern const struct hotspot_abi hotspot_abi_x86_64, hotspot_abi_aarch64;

/* NULL for any other architecture. */
static inline const struct hotspot_abi *hotspot_abi_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &hotspot_abi_x86_64, &hotspot_abi_aarch64);
}
