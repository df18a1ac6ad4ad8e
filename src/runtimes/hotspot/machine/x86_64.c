#include "runtimes/hotspot/machine/abi.h"

#include <string.h>

#define WORD 8

/*
 * An epilogue is: add to rsp; pop rbp; poll for a safepoint; ret. The poll compares rsp with a word
 * of the thread and branches. Before 16 it reads a page, whose address it may first load into r10.
 */
static uint32_t words_left_at(struct memory *memory, uint64_t pc, uint32_t frame_words)
{
    static const char read_and_return[] = "\x41\x85\x02\xc3";
    uint8_t code[14];
    if (!memory_read(memory, pc, code, sizeof(code)))
        return frame_words;
    if (code[0] == 0x5d)
        return 2;
    bool compares = code[0] == 0x49 && code[1] == 0x3b && (code[2] & 0x3f) == 0x27;
    bool ends_poll =
        ((code[0] == 0x0f && code[1] == 0x87) || (code[0] == 0x85 && code[1] == 0x05)) &&
        code[6] == 0xc3;
    size_t load = code[0] == 0x4d && code[1] == 0x8b   ? 7
                  : code[0] == 0x49 && code[1] == 0xba ? 10
                                                       : 0;
    bool reads_page = !memcmp(code + load, read_and_return, strlen(read_and_return));
    return compares || ends_poll || reads_page || code[0] == 0xc3 ? 1 : frame_words;
}

static bool measure(struct memory *code, struct compiled_frame *frame)
{
    if (!frame->exact_pc)
        return true;
    frame->size = (int64_t)words_left_at(code, frame->pc, (uint32_t)(frame->size / WORD)) * WORD;
    frame->has_record = frame->size > WORD;
    return frame->pc >= frame->prologue_end;
}

const struct hotspot_abi hotspot_abi_x86_64 = {
    .bytecode_register = X86_64_R13,
    .locals_slot = -7,
    .bytecode_slot = -8,
    .bytecode_slot_in_8 = -7,
    .measure = measure,
};
