#include "runtimes/ruby/lines.h"

#include "runtimes/ruby/layout.h"

/*
 * A bit for each word of bytecode says that a new entry of the line table starts there. The first
 * words have their counts of such bits listed, and the rest is in blocks with running totals.
 */
#define LISTED_RANKS 54
#define RANKS_IN_A_WORD 9
#define LISTED_RANK_BITS 7
#define PART_RANK_BITS 9
#define WORD_BITS 64

struct block {
    uint32_t rank;
    uint64_t ranks_of_parts; /* of all but the first */
    uint64_t parts[8];
};

static uint64_t nth_field(uint64_t word, uint64_t index, unsigned bits)
{
    return word >> index * bits & ((1U << bits) - 1);
}

/* How many entries start at or before a position. */
static uint64_t rank_of(const struct remote *remote, uint64_t table, uint64_t position)
{
    if (position < LISTED_RANKS)
        return nth_field(remote_word(remote, table + position / RANKS_IN_A_WORD * sizeof(table)),
                         position % RANKS_IN_A_WORD, LISTED_RANK_BITS);
    struct block block;
    uint64_t rest = position - LISTED_RANKS, in_block = ARRAY_SIZE(block.parts) * WORD_BITS;
    uint64_t blocks = table + LISTED_RANKS / RANKS_IN_A_WORD * sizeof(table);
    if (!memory_read(remote->memory, blocks + rest / in_block * sizeof(block), &block,
                     sizeof(block)))
        return 0;
    uint64_t part = rest % in_block / WORD_BITS;
    return block.rank + (part ? nth_field(block.ranks_of_parts, part - 1, PART_RANK_BITS) : 0) +
           (uint64_t)__builtin_popcountll(block.parts[part] << (WORD_BITS - 1 - rest % WORD_BITS));
}

unsigned ruby_line(const struct remote *remote, uint64_t body, uint64_t pc, bool ends_there)
{
    uint64_t position = (pc - remote_get(remote, body, BODY_INSTRUCTIONS)) / sizeof(pc);
    position -= ends_there && position;
    if (position >= remote_get(remote, body, BODY_LENGTH))
        return 0;
    uint64_t count = remote_get(remote, body, BODY_LINE_COUNT);
    uint64_t rank =
        count == 1 ? 1 : rank_of(remote, remote_get(remote, body, BODY_RANKS), position);
    int32_t line = 0;
    if (rank && rank <= count)
        memory_read(remote->memory,
                    remote_get(remote, body, BODY_LINES) +
                        (rank - 1) * remote_size(remote, LINE_ENTRY_WHOLE),
                    &line, sizeof(line));
    return (unsigned)MAX(line, 0);
}
