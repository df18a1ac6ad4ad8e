#include "runtimes/dotnet/machine/abi.h"
#include "unit.h"

#define START 0x1000
#define UNWIND_INFO (START + 23)

// clang-format off
static const uint8_t method[] = {
    0x55,                   /*  0: push rbp */
    0x41, 0x57,             /*  1: push r15 */
    0x48, 0x83, 0xec, 0x18, /*  3: sub rsp, 24 */
    0xe8, 0, 0, 0, 0xc3,    /*  7: call, whose last byte looks like a ret */
    0xeb, 0,                /* 12: jmp */
    0x48, 0x83, 0xc4, 0x18, /* 14: add rsp, 24 */
    0x41, 0x5f,             /* 18: pop r15 */
    0x5d,                   /* 20: pop rbp */
    0xc3, 0xcc,             /* 21: ret */
    1, 7, 3, 0,   7, 0x22,   3, 0xf0,   1, 0x50,
};
// clang-format on

static size_t read_method(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    (void)self;
    size = MIN(size, START + sizeof(method) - address);
    memcpy(buffer, method + (address - START), size);
    return size;
}

static void assert_frame(unsigned offset, bool interrupted, int64_t size, size_t saved_count)
{
    struct memory memory = {read_method};
    struct clr_code code = {CLR_METHOD, 0, START, UNWIND_INFO, UNWIND_INFO};
    struct arena arena = {0};
    struct unwind_rule rule;
    assert_true(
        clr_abi_x86_64.unwind_rule(&memory, &code, START + offset, interrupted, &arena, &rule));
    assert_int_equal(rule.cfa.base, X86_64_RSP);
    assert_int_equal(rule.cfa.offset, size);
    assert_int_equal(rule.saved_count, saved_count);
    for (size_t i = 0; i < rule.saved_count; i++)
        assert_int_equal(rule.saved[i].location.offset,
                         rule.saved[i].number == X86_64_RBP ? -16 : -24);
    arena_free(&arena);
}

UNIT_TEST(the_frame_is_known_at_every_instruction)
{
    assert_frame(0, true, 8, 0);
    assert_frame(1, true, 16, 1);
    assert_frame(3, true, 24, 2);
    assert_frame(7, true, 48, 2);
    assert_frame(12, true, 48, 2);
    assert_frame(14, true, 48, 2);
    assert_frame(18, true, 24, 2);
    assert_frame(20, true, 16, 1);
    assert_frame(21, true, 8, 0);
}

UNIT_TEST(the_end_of_a_call_is_not_taken_for_an_epilogue)
{
    assert_frame(11, false, 48, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_frame_is_known_at_every_instruction),
        cmocka_unit_test(the_end_of_a_call_is_not_taken_for_an_epilogue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
