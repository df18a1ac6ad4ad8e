#include "runtimes/hotspot/machine/abi.h"

#include "arch/aarch64.h"

#define RECORD_SIZE 16
#define LOOKED_AHEAD 32
/* Around a call into the JVM a method pushes a pair, and pops it within so many instructions. */
#define PUSH_LASTS 6

static bool moves_record(struct move move, enum move_kind kind)
{
    return move.kind == kind && move.base == AARCH64_SP && move.has_second &&
           move.second == AARCH64_LR;
}

/* What is yet to be done there does not count. The record goes at the top. */
static bool measure_prologue(struct span code, struct compiled_frame *frame)
{
    struct instruction next;
    int64_t sp = 0;
    for (uint64_t at = frame->pc; at < frame->prologue_end; at += next.length) {
        if (!aarch64_decode(code, at, &next) || next.effect == EFFECT_SP_UNKNOWN)
            return false;
        if (moves_record(next.move, MOVE_STORE)) {
            frame->size = sp + next.move.amount + RECORD_SIZE;
            frame->has_record = false;
            return true;
        }
        sp += next.effect == EFFECT_SP_ADD ? next.amount : 0;
    }
    frame->size += sp;
    return true;
}

/* An epilogue is: load the record; add to sp; poll for a safepoint; ret. */
static void measure_body(struct span code, struct compiled_frame *frame)
{
    struct instruction next;
    int64_t sp = 0, pushed = 0;
    bool loads_record = false, calls = !frame->exact_pc;
    for (uint64_t at = frame->pc; aarch64_decode(code, at, &next); at += next.length) {
        if (next.effect == EFFECT_SP_UNKNOWN || next.effect == EFFECT_SP_FROM_FP)
            return;
        loads_record |= moves_record(next.move, MOVE_LOAD);
        calls |= next.flow == FLOW_CALL;
        sp += next.effect == EFFECT_SP_ADD ? next.amount : 0;
        if (!loads_record && sp == RECORD_SIZE && at - frame->pc < PUSH_LASTS * next.length)
            pushed = sp;
        if (next.flow == FLOW_RETURN && (loads_record || !calls)) {
            frame->size = sp;
            frame->has_record = loads_record;
            return;
        }
        if (next.flow > FLOW_BRANCH)
            break;
    }
    frame->size += frame->is_method ? pushed : 0;
}

static bool measure(struct memory *memory, struct compiled_frame *frame)
{
    uint8_t bytes[LOOKED_AHEAD * AARCH64_INSTRUCTION];
    uint64_t start = frame->pc - AARCH64_INSTRUCTION;
    struct span code = {start, memory->read(memory, start, bytes, sizeof(bytes)), bytes};
    if (frame->exact_pc && frame->pc < frame->prologue_end)
        return measure_prologue(code, frame);
    measure_body(code, frame);
    return true;
}

const struct hotspot_abi hotspot_abi_aarch64 = {
    .bytecode_register = 22,
    .locals_slot = -8,
    .bytecode_slot = -9,
    .bytecode_slot_in_8 = -7,
    .has_inverted_colours = true,
    .measure = measure,
};
