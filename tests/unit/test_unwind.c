#include "unit.h"

#include "unwind/expression.h"
#include "unwind/shape.h"
#include "unwind/stack_table.h"
#include "unwind/step.h"

#include <dwarf.h>

#define BASE 0x1000
#define CODE(literal) ((struct span){BASE, sizeof(literal) - 1, (const uint8_t *)(literal)})
#define EVALUATE(value, ...)                                                                       \
    evaluate((Dwarf_Op[]){__VA_ARGS__}, ARRAY_SIZE(((Dwarf_Op[]){__VA_ARGS__})), value)

/* With the pc at 0x101b, sp at BASE, and 0x1122334455667788 there. */
static enum step evaluate(const Dwarf_Op *ops, size_t count, uint64_t *value)
{
    struct unwind_request request = {.window = CODE("\x88\x77\x66\x55\x44\x33\x22\x11")};
    struct walk walk = {.arch = &arch_x86_64, .request = &request};
    struct registers registers = {.pc = 0x101b};
    register_set(&registers, X86_64_RSP, BASE);
    struct location location = {LOCATION_VALUE_EXPRESSION, .ops = ops, .op_count = count};
    return expression_evaluate(&walk, &location, &registers, NULL, value);
}

UNIT_TEST(expressions_compute)
{
    uint64_t value;
    /* The linker's rule for a PLT stub, after its push. */
    assert_int_equal(EVALUATE(&value, {DW_OP_breg7, 8}, {DW_OP_breg16}, {DW_OP_lit15}, {DW_OP_and},
                              {DW_OP_lit11}, {DW_OP_ge}, {DW_OP_lit3}, {DW_OP_shl}, {DW_OP_plus}),
                     STEP_DONE);
    assert_int_equal(value, BASE + 16);
    assert_int_equal(EVALUATE(&value, {DW_OP_breg7}, {DW_OP_deref_size, 2}), STEP_DONE);
    assert_int_equal(value, 0x7788);
    assert_int_equal(EVALUATE(&value, {DW_OP_lit1}, {DW_OP_lit2}, {DW_OP_lit7}, {DW_OP_rot},
                              {DW_OP_drop}, {DW_OP_minus}),
                     STEP_DONE);
    assert_int_equal(value, 6);
    assert_int_equal(EVALUATE(&value, {DW_OP_lit5, .offset = 0}, {DW_OP_lit1, .offset = 1},
                              {DW_OP_bra, 1, .offset = 2}, {DW_OP_neg, .offset = 5},
                              {DW_OP_plus_uconst, 2, .offset = 6}),
                     STEP_DONE);
    assert_int_equal(value, 7);
}

UNIT_TEST(bad_expressions_fail)
{
    uint64_t value;
    assert_int_equal(EVALUATE(&value, {DW_OP_plus}), STEP_NO_RULE);
    assert_int_equal(EVALUATE(&value, {DW_OP_breg6}), STEP_NO_RULE);
    assert_int_equal(EVALUATE(&value, {DW_OP_bregx, 1000}), STEP_NO_RULE);
    assert_int_equal(EVALUATE(&value, {DW_OP_call_frame_cfa}), STEP_NO_RULE);
    assert_int_equal(EVALUATE(&value, {DW_OP_lit1}, {DW_OP_lit0}, {DW_OP_div}), STEP_NO_RULE);
    assert_int_equal(EVALUATE(&value, {DW_OP_skip, (Dwarf_Word)-3}), STEP_NO_RULE);
    assert_int_equal(EVALUATE(&value, {DW_OP_lit1}, {DW_OP_skip, (Dwarf_Word)-4, .offset = 1}),
                     STEP_NO_RULE);
    assert_int_equal(EVALUATE(&value, {DW_OP_breg7, 1}, {DW_OP_deref}), STEP_UNREADABLE);
}

UNIT_TEST(the_vector_length_of_aarch64_is_an_unknown_register)
{
    enum { VECTOR_GRANULES = 46 };
    struct walk walk = {.arch = &arch_aarch64};
    struct registers registers = {.pc = BASE, .valid = UINT32_MAX};
    struct location location = {LOCATION_VALUE_EXPRESSION,
                                .ops = &(Dwarf_Op){DW_OP_bregx, VECTOR_GRANULES}, .op_count = 1};
    uint64_t value;
    assert_int_equal(expression_evaluate(&walk, &location, &registers, NULL, &value), STEP_NO_RULE);
    assert_int_equal(walk.missing_register, NO_REGISTER);
}

static enum step read_return_address(UNUSED struct code_source *self, struct memory *stack,
                                     struct cursor *cursor)
{
    return memory_read_u64(stack, BASE, &cursor->registers.pc) ? STEP_DONE : STEP_UNREADABLE;
}

UNIT_TEST(a_runtime_is_not_asked_to_step_through_outer_frames)
{
    struct unwind_request only_a_window = {.window = CODE("\x88\x77\x66\x55\x44\x33\x22\x11")};
    struct walk walk = {.arch = &arch_x86_64, .request = &only_a_window};
    struct code_source source = {.step = read_return_address};
    struct site site = {.kind = SITE_RULE, .rule.kind = RULE_CUSTOM, .source = &source};
    assert_int_equal(step_by_site(&walk, &site, &(struct cursor){0}), STEP_NO_RULE);
}

UNIT_TEST(calls_are_read_backwards)
{
    const struct arch *arch = &arch_x86_64;
    struct call_site call = arch->call_before(CODE("\x90\x90\xe8\xf0\xff\xff\xff"));
    assert_int_equal(call.kind, CALL_DIRECT);
    assert_int_equal(call.target, BASE + 7 - 16);
    call = arch->call_before(CODE("\xff\x15\x10\0\0\0"));
    assert_int_equal(call.kind, CALL_THROUGH_SLOT);
    assert_int_equal(call.target, BASE + 6 + 16);
    assert_int_equal(arch->call_before(CODE("\x41\xff\xd4")).kind, CALL_INDIRECT);
    assert_int_equal(arch->call_before(CODE("\xff\x94\x24\x80\0\0\0")).kind, CALL_INDIRECT);
    assert_true(arch->call_before(CODE("\x8b\x45\xe8\x89\xc7\xff\xd2")).or_indirect);
    assert_int_equal(arch->call_before(CODE("\x90\xff\xe0")).kind, CALL_NONE);
    assert_int_equal(arch->call_before(CODE("")).kind, CALL_NONE);
}

UNIT_TEST(an_alloca_on_one_path_makes_the_size_a_bound)
{
    /* push rbp; mov rbp, rsp; sub rsp, 32; call; je over; sub rsp, rax; over: call; leave; ret */
    struct span code = CODE("\x55\x48\x89\xe5\x48\x83\xec\x20\xff\xd0\x74\x03\x48\x29\xc4"
                            "\xff\xd0\xc9\xc3");
    struct frame_shape shape;
    assert_true(shape_from_entry(&arch_x86_64, code, BASE + 10, false, &shape));
    assert_false(shape.at_least);
    assert_int_equal(shape.cfa_offset, 48);
    assert_true(shape_from_entry(&arch_x86_64, code, BASE + 17, false, &shape));
    assert_true(shape.at_least);
    assert_int_equal(shape.cfa_from_fp, 16);
    assert_int_equal(shape.saved_at[X86_64_RBP], -16);
}

UNIT_TEST(a_call_that_never_returns_is_not_followed_into_the_next_function)
{
    /* call; then another function: push rbx; pop rbx; ret */
    struct frame_shape shape;
    assert_false(
        shape_from_return(&arch_x86_64, CODE("\xff\xd0\x53\x5b\xc3"), BASE + 2, false, &shape));
}

UNIT_TEST(system_calls_have_names)
{
    assert_string_equal(arch_syscall_name(&arch_x86_64, 202), "futex");
    assert_int_equal(arch_syscall_number(&arch_x86_64, "futex"), 202);
    assert_null(arch_syscall_name(&arch_x86_64, NO_SYSCALL));
    assert_null(arch_syscall_name(&arch_x86_64, 1 << 30));
    assert_int_equal(arch_syscall_number(&arch_x86_64, "socketcall"), NO_SYSCALL);
}

UNIT_TEST(equal_stacks_are_stored_once)
{
    struct stack_table table = {0};
    struct trace trace = {0};
    vector_push(&trace.frames, (struct trace_frame){.pc = 1, .sp = 100});
    assert_int_equal(stack_table_add(&table, &trace), 0);
    trace.frames.items[0].sp = 200;
    assert_int_equal(stack_table_add(&table, &trace), 0);
    trace.frames.items[0].via = VIA_INFERRED;
    assert_int_equal(stack_table_add(&table, &trace), 1);
    trace.end = END_LOOP;
    assert_int_equal(stack_table_add(&table, &trace), 2);

    struct logical_frame name = {{"handler", "app.lua", 7}};
    assert_int_equal(stack_table_logical_frame(&table, name).logical, 1);
    assert_int_equal(stack_table_logical_frame(&table, name).logical, 1);
    name.name.line++;
    assert_int_equal(stack_table_logical_frame(&table, name).logical, 2);
    vector_free(&trace.frames);
    stack_table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_compute),
        cmocka_unit_test(bad_expressions_fail),
        cmocka_unit_test(the_vector_length_of_aarch64_is_an_unknown_register),
        cmocka_unit_test(a_runtime_is_not_asked_to_step_through_outer_frames),
        cmocka_unit_test(calls_are_read_backwards),
        cmocka_unit_test(an_alloca_on_one_path_makes_the_size_a_bound),
        cmocka_unit_test(a_call_that_never_returns_is_not_followed_into_the_next_function),
        cmocka_unit_test(system_calls_have_names),
        cmocka_unit_test(equal_stacks_are_stored_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
