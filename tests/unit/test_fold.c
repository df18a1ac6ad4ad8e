#include "report/fold.h"
#include "unit.h"

#define ROUNDS 2000

static void push(struct report_stack *stack, uint64_t pc)
{
    vector_push(&stack->frames, (struct report_frame){.pc = pc, .module = NO_MODULE});
}

static struct report_stack spelled(const char *letters)
{
    struct report_stack stack = {0};
    vector_reserve(&stack.frames, 1);
    for (; *letters; letters++)
        push(&stack, *letters);
    return stack;
}

/* Runs of repeated blocks over a small alphabet, so that near misses are common. */
static struct report_stack random_stack(unsigned seed)
{
    struct report_stack stack = {0};
    vector_reserve(&stack.frames, 1);
    for (int blocks = rand_r(&seed) % 8; blocks; blocks--) {
        size_t start = stack.frames.count, length = 1 + rand_r(&seed) % 6;
        size_t total = length + rand_r(&seed) % 30;
        for (size_t i = 0; i < total; i++)
            push(&stack,
                 i < length ? 1U + rand_r(&seed) % 3 : stack.frames.items[start + i % length].pc);
    }
    return stack;
}

static void assert_folds_to(const char *letters, const char *expected)
{
    struct report_stack stack = spelled(letters);
    stack_fold(&stack);
    AUTO_TEXT struct text found = {0};
    VECTOR_EACH (frame, &stack.frames) {
        if (frame->repeat_frames)
            text_printf(&found, "(%u*%u)", frame->repeat_frames, frame->repeat_times);
        text_add_char(&found, (char)frame->pc);
    }
    assert_string_equal(text_string(&found), expected);
    vector_free(&stack.frames);
}

UNIT_TEST(folds_what_saves_most)
{
    assert_folds_to("", "");
    assert_folds_to("xaaay", "xaaay");
    assert_folds_to("xaaaay", "x(1*4)ay");
    assert_folds_to("xabababay", "x(2*3)abay");
    assert_folds_to("aaaabaaaabaaaab", "(5*3)aaaab");
    assert_folds_to("aaaaaxbcbcbc", "(1*5)ax(2*3)bc");
}

UNIT_TEST(frames_that_differ_only_in_name_stay_apart)
{
    struct report_stack stack = spelled("aaaaaa");
    stack.frames.items[3].function = "other";
    stack_fold(&stack);
    assert_int_equal(stack.frames.count, 6);
    vector_free(&stack.frames);
}

UNIT_TEST(a_deep_recursion_is_one_repeat)
{
    struct report_stack stack = {0};
    for (size_t i = 0; i < 300000; i++)
        push(&stack, 1 + i % 3);
    stack_fold(&stack);
    assert_int_equal(stack.frames.count, 3);
    assert_int_equal(stack.frames.items[0].repeat_times, 100000);
    vector_free(&stack.frames);
}

/* Each frame that is left stands at the number that it had, and the numbers add up. */
static void assert_numbering(const struct report_stack *stack, const struct report_stack *original)
{
    uint64_t number = 0, later_rounds = 0;
    size_t repeat_end = 0;
    for (size_t i = 0; i < stack->frames.count; i++) {
        assert_true(number < original->frames.count);
        const struct report_frame *frame = &stack->frames.items[i];
        assert_int_equal(frame->pc, original->frames.items[number].pc);
        if (frame->repeat_frames) {
            assert_true(i >= repeat_end);
            repeat_end = i + frame->repeat_frames;
            later_rounds = (uint64_t)frame->repeat_frames * (frame->repeat_times - 1);
            for (size_t j = 0; j < frame->repeat_frames + later_rounds; j++)
                assert_int_equal(frame[j % frame->repeat_frames].pc,
                                 original->frames.items[number + j].pc);
        }
        number += 1 + frame->omitted + (i + 1 == repeat_end ? later_rounds : 0);
    }
    assert_int_equal(number, original->frames.count);
    assert_int_equal(stack_depth(stack), original->frames.count);
}

UNIT_TEST(folding_loses_no_frame)
{
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        struct report_stack original = random_stack(seed), stack = random_stack(seed);
        stack_fold(&stack);
        assert_numbering(&stack, &original);
        vector_free(&stack.frames);
        vector_free(&original.frames);
    }
}

UNIT_TEST(trimming_keeps_both_ends_and_counts_the_rest)
{
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        struct report_stack original = random_stack(seed), stack = random_stack(seed);
        stack_fold(&stack);
        /* Again and again, as `show -n` does to a stored report. */
        for (size_t limit = 1 + seed % 23; limit; limit /= 2) {
            size_t before = stack.frames.count;
            stack_trim(&stack, limit);
            assert_int_equal(stack.frames.count, MIN(before, limit));
            assert_numbering(&stack, &original);
            if (stack.frames.count > 1)
                assert_int_equal(vector_last(&stack.frames)->omitted, 0);
        }
        vector_free(&stack.frames);
        vector_free(&original.frames);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folds_what_saves_most),
        cmocka_unit_test(frames_that_differ_only_in_name_stay_apart),
        cmocka_unit_test(a_deep_recursion_is_one_repeat),
        cmocka_unit_test(folding_loses_no_frame),
        cmocka_unit_test(trimming_keeps_both_ends_and_counts_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
