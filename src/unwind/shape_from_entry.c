#include "base/vector.h"
#include "unwind/shape.h"

#include <stdlib.h>

#define SLOT 8
#define LARGEST_FRAME (1 << 30)

struct path {
    uint64_t address;
    struct frame_shape shape;
};

struct visit {
    int32_t depth;
    bool reached;
    bool at_least;
    bool decoded; /* this byte is part of an instruction that was reached */
};

struct analysis {
    const struct arch *arch;
    struct span code;
    uint64_t pc;
    bool exact_pc;
    struct visit *visits; /* for each byte */
    VECTOR(struct path) pending;
    bool found;
    struct frame_shape at_pc;
    /* The frame with which the blocks that no jump names are entered: cases, and landing pads. */
    bool has_body;
    bool body_from_jump;
    struct frame_shape body;
};

static void overwrite(struct frame_shape *shape, uint32_t registers, const struct arch *arch)
{
    shape->lost |= registers & arch_preserved(arch) & ~shape->saved;
    if (registers >> arch->fp & 1)
        shape->cfa_from_fp = 0;
}

/* Where a load or a store goes, counted from the CFA. False if that is not in the frame. */
static bool slot_of(const struct arch *arch, const struct frame_shape *shape, struct move move,
                    int32_t *slot)
{
    bool by_sp = move.base == arch->sp && !shape->at_least;
    if ((move.kind != MOVE_LOAD && move.kind != MOVE_STORE) ||
        llabs(move.amount) >= LARGEST_FRAME ||
        !(by_sp || (move.base == arch->fp && shape->cfa_from_fp)))
        return false;
    *slot = (int32_t)move.amount - (by_sp ? shape->cfa_offset : shape->cfa_from_fp);
    return true;
}

static void save_or_restore(const struct arch *arch, struct frame_shape *shape, enum move_kind kind,
                            unsigned number, int32_t slot)
{
    uint32_t bit = 1U << number & arch_preserved(arch);
    if (kind == MOVE_STORE && bit & ~(shape->saved | shape->lost)) {
        shape->saved |= bit;
        shape->saved_at[number] = slot;
    } else if (kind == MOVE_LOAD && shape->saved_at[number] == slot) {
        shape->saved &= ~bit;
    }
}

static void sp_from_fp(struct frame_shape *shape, int32_t amount)
{
    shape->at_least = !shape->cfa_from_fp;
    if (shape->cfa_from_fp)
        shape->cfa_offset = shape->cfa_from_fp - amount;
}

/* False if the path makes no sense. */
static bool apply(const struct arch *arch, const struct instruction *instruction,
                  struct frame_shape *shape)
{
    int32_t amount = instruction->amount;
    if (instruction->effect != EFFECT_NONE && (amount >= LARGEST_FRAME || amount <= -LARGEST_FRAME))
        return false;
    struct move move = instruction->move;
    int32_t slot;
    bool has_slot = slot_of(arch, shape, move, &slot);
    if (instruction->effect == EFFECT_SP_ADD)
        shape->cfa_offset -= amount;
    else if (instruction->effect == EFFECT_SP_FROM_FP)
        sp_from_fp(shape, amount);
    shape->at_least |= instruction->effect == EFFECT_SP_UNKNOWN;
    overwrite(shape, instruction->clobbered, arch);
    if (instruction->effect == EFFECT_FP_FROM_SP && !shape->at_least)
        shape->cfa_from_fp = MIN(shape->cfa_offset - amount, LARGEST_FRAME);
    if (has_slot)
        save_or_restore(arch, shape, move.kind, move.reg, slot);
    if (has_slot && move.has_second)
        save_or_restore(arch, shape, move.kind, move.second, slot + SLOT);
    return shape->cfa_offset >= 0 && shape->cfa_offset < LARGEST_FRAME && shape->cfa_from_fp >= 0;
}

/* Where paths meet with different depths, the depth is only a bound. False if nothing is new. */
static bool arrive(struct analysis *analysis, struct path *path)
{
    if (path->address - analysis->code.start >= analysis->code.size)
        return false;
    struct visit *visit = &analysis->visits[path->address - analysis->code.start];
    struct frame_shape *shape = &path->shape;
    if (visit->reached) {
        if (visit->at_least || (!shape->at_least && visit->depth == shape->cfa_offset))
            return false;
        shape->at_least = true;
        shape->cfa_offset = MIN(shape->cfa_offset, visit->depth);
    }
    *visit = (struct visit){shape->cfa_offset, .reached = true, .at_least = shape->at_least};
    return true;
}

static void note_body(struct analysis *analysis, enum flow flow, const struct frame_shape *shape)
{
    bool is_switch =
        flow == FLOW_JUMP_INDIRECT && shape->cfa_offset > (int32_t)analysis->arch->call_pushes;
    if (!is_switch && (flow != FLOW_CALL || analysis->body_from_jump))
        return;
    bool at_least = analysis->body.at_least || shape->at_least;
    if (!analysis->has_body || is_switch || shape->cfa_offset < analysis->body.cfa_offset)
        analysis->body = *shape;
    analysis->body.at_least = at_least;
    analysis->has_body = true;
    analysis->body_from_jump = is_switch;
}

static bool is_at_pc(const struct analysis *analysis, uint64_t address,
                     const struct instruction *instruction)
{
    /* Not at the return address itself: after a call that never returns, that is another block. */
    return analysis->exact_pc
               ? address == analysis->pc
               : instruction->flow == FLOW_CALL && address + instruction->length == analysis->pc;
}

static void follow(struct analysis *analysis, struct path path)
{
    struct instruction instruction;
    while (arrive(analysis, &path) &&
           analysis->arch->decode(analysis->code, path.address, &instruction)) {
        for (unsigned i = 0; i < instruction.length; i++)
            analysis->visits[path.address - analysis->code.start + i].decoded = true;
        if (is_at_pc(analysis, path.address, &instruction)) {
            analysis->found = true;
            analysis->at_pc = path.shape;
        }
        if (!apply(analysis->arch, &instruction, &path.shape))
            return;
        note_body(analysis, instruction.flow, &path.shape);
        if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP)
            vector_push(&analysis->pending, (struct path){instruction.target, path.shape});
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_CALL &&
            instruction.flow != FLOW_BRANCH)
            return;
        path.address += instruction.length;
    }
}

static void follow_all(struct analysis *analysis, struct path first)
{
    follow(analysis, first);
    while (analysis->pending.count)
        follow(analysis, analysis->pending.items[--analysis->pending.count]);
}

/* A case that no jump names may hold an alloca, and then lead to any other block. */
static bool may_hide_alloca(const struct arch *arch, struct span code)
{
    bool has_switch = false, has_alloca = false;
    struct instruction instruction;
    for (uint64_t at = code.start; arch->decode(code, at, &instruction); at += instruction.length) {
        has_switch |= instruction.flow == FLOW_JUMP_INDIRECT;
        has_alloca |= instruction.effect == EFFECT_SP_UNKNOWN;
    }
    return has_switch && has_alloca;
}

bool shape_from_entry(const struct arch *arch, struct span code, uint64_t pc, bool exact_pc,
                      struct frame_shape *shape)
{
    AUTO_FREE(struct visit) visits = xcalloc(code.size + 1, sizeof(*visits));
    struct analysis analysis = {arch, code, pc, exact_pc, visits};
    struct frame_shape entry = {.base = arch->sp, .cfa_offset = (int32_t)arch->call_pushes};
    follow_all(&analysis, (struct path){code.start, entry});

    /* Only the blocks that were not reached are guessed at, so they are followed by themselves. */
    bool reached = analysis.found;
    for (size_t at = 0; !reached && at < code.size; at++)
        visits[at].at_least |= visits[at].reached;
    for (size_t at = 0; !analysis.found && analysis.has_body && at < code.size; at++)
        if (!visits[at].decoded)
            follow_all(&analysis, (struct path){code.start + at, analysis.body});

    vector_free(&analysis.pending);
    *shape = analysis.at_pc;
    if (analysis.found && shape->cfa_from_fp && !shape->at_least)
        shape->at_least = may_hide_alloca(arch, code);
    return analysis.found;
}
