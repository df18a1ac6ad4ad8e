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
    struct value popped_from[MAX_REGISTERS];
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

static void pop(const struct arch *arch, struct path *path, unsigned number)
{
    if (number != NO_REGISTER) {
        uint32_t bit = 1U << number;
        path->written &= ~bit;
        path->popped |= bit & ~path->pushed;
        path->popped_from[number] = path->sp;
    }
    if (number == arch->fp)
        path->fp = unknown;
    path->sp.offset += SLOT;
}

static void apply(const struct arch *arch, const struct instruction *instruction, struct path *path)
{
    switch (instruction->effect) {
    case EFFECT_NONE:
        break;
    case EFFECT_PUSH:
        if (instruction->operand != NO_REGISTER)
            path->pushed |= 1U << instruction->operand & ~path->written & ~path->popped;
        path->sp.offset -= SLOT;
        break;
    case EFFECT_POP:
        pop(arch, path, instruction->operand);
        break;
    case EFFECT_SP_ADD:
        path->sp.offset += instruction->amount;
        break;
    case EFFECT_SP_FROM_FP:
        path->sp = (struct value){path->fp.base, path->fp.offset + instruction->amount};
        break;
    case EFFECT_FP_FROM_SP:
        path->fp = (struct value){path->sp.base, path->sp.offset + instruction->amount};
        path->written |= 1U << arch->fp;
        break;
    case EFFECT_LEAVE:
        path->sp = path->fp;
        pop(arch, path, arch->fp);
        break;
    case EFFECT_SP_UNKNOWN:
        path->sp = unknown;
        break;
    }
    path->written |= instruction->written;
    if (instruction->written >> arch->fp & 1)
        path->fp = unknown;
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
    return true;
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
    bool found = follow(&search, (struct path){pc, {arch->sp, 0}, {arch->fp, 0}}, shape);
    for (size_t i = 0; !found && i < search.pending.count; i++)
        found = follow(&search, search.pending.items[i], shape);
    vector_free(&search.pending);
    return found;
}
