#include "base/vector.h"
#include "unwind/shape.h"

#define SLOT 8
#define MOST_INSTRUCTIONS 4000
#define LARGEST_FRAME (1 << 30)

/* A value as what sp or fp was at pc, plus an offset. The base is NO_REGISTER if it is unknown. */
struct value {
    unsigned base;
    int64_t offset;
};

struct path {
    uint64_t address;
    struct value sp;
    struct value fp;
    uint32_t pushed; /* registers that this path saved, so their values at pc are the caller's */
    uint32_t written;
    uint32_t popped;
    struct value pushed_to[MAX_REGISTERS], popped_from[MAX_REGISTERS];
};

struct search {
    const struct arch *arch;
    struct span code;
    bool exact_pc;
    bool *visited; /* for each byte */
    VECTOR(struct path) pending;
    unsigned budget;
};

static const struct value unknown = {NO_REGISTER, 0};

static struct value plus(struct value value, int64_t amount)
{
    return (struct value){value.base, value.offset + amount};
}

static void save_or_restore(const struct arch *arch, struct path *path, enum move_kind kind,
                            unsigned number, struct value slot)
{
    uint32_t bit = 1U << number & arch_preserved(arch);
    if (kind == MOVE_STORE && bit & ~(path->written | path->popped | path->pushed)) {
        path->pushed |= bit;
        path->pushed_to[number] = slot;
    } else if (kind == MOVE_LOAD) {
        // A register may also be put aside in the middle of a function, with a value of its own.
        struct value own = path->pushed_to[number];
        bool is_own = path->pushed & bit && (slot.base != own.base || slot.offset == own.offset);
        path->written &= ~bit;
        path->popped = is_own ? path->popped & ~bit : path->popped | bit;
        path->popped_from[number] = slot;
    }
}

static void apply(const struct arch *arch, const struct instruction *instruction, struct path *path)
{
    struct move move = instruction->move;
    bool in_frame =
        move.base == arch->sp || (move.base == arch->fp && path->fp.base != NO_REGISTER);
    struct value slot = plus(move.base == arch->sp ? path->sp : path->fp, move.amount);
    if (instruction->effect == EFFECT_SP_ADD || instruction->effect == EFFECT_SP_FROM_FP)
        path->sp =
            plus(instruction->effect == EFFECT_SP_ADD ? path->sp : path->fp, instruction->amount);
    else if (instruction->effect == EFFECT_SP_UNKNOWN)
        path->sp = unknown;
    path->written |= instruction->clobbered & arch_preserved(arch);
    if (instruction->clobbered >> arch->fp & 1)
        path->fp = instruction->effect == EFFECT_FP_FROM_SP ? plus(path->sp, instruction->amount)
                                                            : unknown;
    if (in_frame && (move.kind == MOVE_LOAD || move.kind == MOVE_STORE)) {
        save_or_restore(arch, path, move.kind, move.reg, slot);
        if (move.has_second)
            save_or_restore(arch, path, move.kind, move.second, plus(slot, SLOT));
    }
}

static bool shape_at_return(const struct search *search, const struct path *path,
                            struct frame_shape *shape)
{
    const struct arch *arch = search->arch;
    /* A frame that calls is not empty. One that seems so ran on into the next function. */
    int64_t least = path->sp.base == arch->sp && search->exact_pc ? 0 : SLOT;
    if (path->sp.base == NO_REGISTER || path->sp.offset < least || path->sp.offset > LARGEST_FRAME)
        return false;

    int32_t cfa_offset = (int32_t)path->sp.offset + (int32_t)arch->call_pushes;
    *shape = (struct frame_shape){path->sp.base, cfa_offset, .lost = path->written};
    for (unsigned number = 0; number < arch->register_count; number++) {
        if (!(path->popped >> number & 1))
            continue;
        struct value slot = path->popped_from[number];
        /* A slot below sp is filled further on: the register was not saved yet. */
        bool filled = slot.base != arch->sp || slot.offset >= 0;
        if (slot.base == shape->base && filled && slot.offset > -LARGEST_FRAME &&
            slot.offset < cfa_offset) {
            shape->saved |= 1U << number;
            shape->saved_at[number] = (int32_t)slot.offset - cfa_offset;
        } else {
            shape->lost |= 1U << number;
        }
    }
    shape->lost &= ~shape->saved;
    return !(shape->lost & ~arch->callee_saved);
}

static bool follow(struct search *search, struct path path, struct frame_shape *shape)
{
    struct instruction instruction;
    for (; search->budget; search->budget--) {
        uint64_t at = path.address - search->code.start;
        if (at >= search->code.size || search->visited[at] ||
            !search->arch->decode(search->code, path.address, &instruction))
            return false;
        search->visited[at] = true;
        apply(search->arch, &instruction, &path);
        uint64_t next = path.address + instruction.length;
        path.address = instruction.target;
        switch (instruction.flow) {
        case FLOW_BRANCH:
            vector_push(&search->pending, path);
            path.address = next;
            break;
        case FLOW_NEXT:
            path.address = next;
            break;
        case FLOW_CALL:
            /* Last, since it may not return. */
            path.address = next;
            vector_push(&search->pending, path);
            return false;
        case FLOW_JUMP:
            break;
        case FLOW_RETURN:
        case FLOW_JUMP_SLOT:
            return shape_at_return(search, &path, shape);
        case FLOW_JUMP_INDIRECT:
            /* After an epilogue it is a tail call. Else it is a switch, and a case comes next. */
            if (path.sp.base != search->arch->sp || path.sp.offset > 0)
                return shape_at_return(search, &path, shape);
            path.address = next;
            vector_push(&search->pending, path);
            return false;
        case FLOW_TRAP:
            return false;
        }
    }
    return false;
}

bool shape_from_return(const struct arch *arch, struct span code, uint64_t pc, bool exact_pc,
                       struct frame_shape *shape)
{
    AUTO_FREE(bool) visited = xcalloc(code.size + 1, sizeof(*visited));
    struct search search = {arch, code, exact_pc, visited, .budget = MOST_INSTRUCTIONS};
    // The call before pc has used the link register, if there is one.
    uint32_t spent = exact_pc ? 0 : arch_preserved(arch) & ~arch->callee_saved;
    bool found =
        follow(&search, (struct path){pc, {arch->sp, 0}, {arch->fp, 0}, .written = spent}, shape);
    for (size_t i = 0; !found && i < search.pending.count; i++)
        found = follow(&search, search.pending.items[i], shape);
    vector_free(&search.pending);
    return found;
}
