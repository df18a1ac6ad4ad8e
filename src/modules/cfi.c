#include "modules/cfi.h"

#include <dwarf.h>

static struct location expression(enum location_kind kind, const Dwarf_Op *ops, size_t count,
                                  struct arena *arena)
{
    return (struct location){
        .kind = kind, .ops = arena_copy(arena, ops, count * sizeof(*ops)), .op_count = count};
}

static bool read_cfa(Dwarf_Frame *frame, struct arena *arena, struct location *cfa)
{
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0)
        return false;
    if (count == 1 && ops[0].atom == DW_OP_bregx)
        *cfa = (struct location){LOCATION_REGISTER_PLUS, ops[0].number, (int64_t)ops[0].number2};
    else
        *cfa = expression(LOCATION_VALUE_EXPRESSION, ops, count, arena);
    return true;
}

/* A register that keeps its value comes out as itself plus 0. */
static bool read_register(Dwarf_Frame *frame, unsigned number, struct arena *arena,
                          struct location *location)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, (int)number, room, &ops, &count) != 0)
        return false;
    bool is_value = count && ops[count - 1].atom == DW_OP_stack_value;
    count -= is_value;

    if (count == 0) {
        *location = (struct location){ops ? LOCATION_UNDEFINED : LOCATION_REGISTER_PLUS, number};
    } else if (count == 1 && ops[0].atom == DW_OP_regx) {
        *location = (struct location){LOCATION_REGISTER_PLUS, ops[0].number};
    } else if (ops[0].atom == DW_OP_call_frame_cfa &&
               (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
        *location = (struct location){.kind = is_value ? LOCATION_CFA_PLUS : LOCATION_AT_CFA,
                                      .offset = count == 2 ? (int64_t)ops[1].number : 0};
    } else {
        *location = expression(is_value ? LOCATION_VALUE_EXPRESSION : LOCATION_AT_EXPRESSION, ops,
                               count, arena);
    }
    return true;
}

/* Whether the location says no more than the ABI does of a register that is not listed. */
static bool is_default(const struct arch *arch, unsigned number, const struct location *location)
{
    if (location->kind == LOCATION_REGISTER_PLUS && location->base == number)
        return true;
    if (location->kind == LOCATION_CFA_PLUS)
        return number == arch->sp && location->offset == 0;
    if (location->kind != LOCATION_UNDEFINED)
        return false;
    return !((arch->callee_saved & ~arch->unknown_to_libdw) >> number & 1);
}

/* The CFI of glibc's lazy binding leaves out the pair that the PLT has pushed for it. */
static void enclose_return_address(const struct arch *arch, struct unwind_rule *rule,
                                   struct saved_register *saved)
{
    struct location *slot = &rule->return_address;
    if (rule->signal_frame || slot->kind != LOCATION_AT_CFA || slot->offset != arch->word_size ||
        rule->cfa.kind != LOCATION_REGISTER_PLUS || rule->cfa.base != arch->sp)
        return;
    int64_t missing = slot->offset + arch->word_size;
    rule->cfa.offset += missing;
    slot->offset -= missing;
    for (size_t i = 0; i < rule->saved_count; i++)
        saved[i].location.offset -= saved[i].location.kind == LOCATION_AT_CFA ? missing : 0;
}

bool cfi_rule(Dwarf_CFI *cfi, const struct arch *arch, uint64_t address, struct arena *arena,
              struct unwind_rule *rule)
{
    AUTO_FREE(Dwarf_Frame) frame = NULL;
    if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return false;
    *rule = (struct unwind_rule){.kind = RULE_LOCATIONS, .via = VIA_CFI};
    int return_column = dwarf_frame_info(frame, NULL, NULL, &rule->signal_frame);
    if (return_column < 0 ||
        !read_register(frame, (unsigned)return_column, arena, &rule->return_address))
        return false;
    if (rule->return_address.kind == LOCATION_UNDEFINED) {
        // Its CFA still tells one stack from another.
        read_cfa(frame, arena, &rule->cfa);
        rule->kind = RULE_OUTERMOST;
        return true;
    }

    struct saved_register saved[MAX_REGISTERS];
    for (unsigned number = 0; number < MIN(arch->register_count, MAX_REGISTERS); number++) {
        struct location location;
        if (number == (unsigned)return_column)
            continue;
        if (!read_register(frame, number, arena, &location))
            return false;
        if (!is_default(arch, number, &location))
            saved[rule->saved_count++] = (struct saved_register){number, location};
    }
    struct saved_register *kept = arena_copy(arena, saved, rule->saved_count * sizeof(*saved));
    rule->saved = kept;
    bool has_cfa = read_cfa(frame, arena, &rule->cfa);
    if (has_cfa && !arch->call_pushes)
        enclose_return_address(arch, rule, kept);
    return has_cfa;
}

static int64_t signed_word(struct span bytes, size_t index)
{
    int32_t word;
    memcpy(&word, bytes.bytes + index * sizeof(word), sizeof(word));
    return word;
}

static bool find_fde(const struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *size,
                     struct span *found)
{
    // Every linker writes these encodings. The words are then: these, .eh_frame, a count, pairs.
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const Elf64_Phdr *segment = elf_file_segment(file, PT_GNU_EH_FRAME);
    struct span table = segment ? elf_file_at(file, segment->p_vaddr) : (struct span){0};
    if (table.size < 12 || memcmp(table.bytes, usual, sizeof(usual)) != 0)
        return false;

    size_t low = 0, high = MIN((size_t)signed_word(table, 2), (table.size - 12) / 8);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table.start + signed_word(table, 3 + 2 * middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;
    *start = table.start + signed_word(table, 1 + 2 * low);

    // An FDE's words: length, CIE, start, size. If the start agrees, the encoding is the usual one.
    struct span fde = *found = elf_file_at(file, table.start + signed_word(table, 2 + 2 * low));
    if (fde.size < 16 || fde.start + 8 + signed_word(fde, 2) != *start)
        return false;
    *size = (uint32_t)signed_word(fde, 3);
    return address - *start < *size;
}

bool cfi_function_bounds(const struct elf_file *file, uint64_t address, uint64_t *start,
                         uint64_t *size)
{
    return find_fde(file, address, start, size, &(struct span){0});
}

/* ULEB128, or else four bytes. Past the end it gives 0. */
static uint64_t take_number(struct span *bytes, bool is_leb)
{
    uint64_t value = 0;
    for (unsigned shift = 0; bytes->size && shift < (is_leb ? 64 : 32); shift += is_leb ? 7 : 8) {
        uint8_t byte = *bytes->bytes++;
        bytes->size--;
        value |= (uint64_t)(is_leb ? byte & 0x7f : byte) << shift;
        if (is_leb && byte < 0x80)
            break;
    }
    return value;
}

uint64_t cfi_landing_pad(const struct elf_file *file, uint64_t address)
{
    // After its four words, an FDE has the length of its own data, which point to the table.
    // LLVM gives that pointer eight bytes on some machines, of which the first four suffice.
    enum { DATA_AT = 17, POINTER_SIZE = 4 };
    uint64_t start, size;
    struct span fde;
    if (!find_fde(file, address, &start, &size, &fde) || fde.size < DATA_AT ||
        (fde.bytes[DATA_AT - 1] != POINTER_SIZE && fde.bytes[DATA_AT - 1] != 2 * POINTER_SIZE))
        return 0;
    int32_t distance = (int32_t)span_word(fde, DATA_AT, POINTER_SIZE);
    struct span table = elf_file_at(file, fde.start + DATA_AT + (uint64_t)(int64_t)distance);
    if (!distance || table.size < 4 || table.bytes[0] != DW_EH_PE_omit)
        return 0;
    bool has_types = table.bytes[1] != DW_EH_PE_omit;
    table = span_slice(table, 2, table.size - 2);
    if (has_types)
        take_number(&table, true);
    bool is_leb = take_number(&table, true) == DW_EH_PE_uleb128;
    uint64_t length = take_number(&table, true);
    for (table.size = MIN(table.size, length); table.size;) {
        uint64_t from = start + take_number(&table, is_leb), covered = take_number(&table, is_leb);
        uint64_t pad = take_number(&table, is_leb);
        take_number(&table, true); // What it catches.
        if (address - from < covered)
            return pad ? start + pad : 0;
    }
    return 0;
}
