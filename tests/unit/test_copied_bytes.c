#include "unit.h"

#include "snapshot/copied_bytes.h"

enum { SPACE = 96, LAYERS = 12 };

/* Against painting the same spans, in order, onto a flat array. */
UNIT_TEST(later_spans_win_and_gaps_stop_a_read)
{
    for (unsigned round = 0; round < 2000; round++) {
        unsigned seed = round;
        uint8_t layers[LAYERS][SPACE], painted[2 * SPACE] = {0};
        struct copied_bytes copied;
        copied_bytes_init(&copied);
        for (size_t i = 0; i < round % LAYERS; i++) {
            size_t start = (size_t)rand_r(&seed) % SPACE, size = (size_t)rand_r(&seed) % 32;
            for (size_t at = 0; at < size; at++)
                painted[start + at] = layers[i][at] = (uint8_t)(rand_r(&seed) % 255 + 1);
            copied_bytes_add(&copied, (struct span){start, size, layers[i]});
        }
        copied_bytes_seal(&copied);

        for (size_t start = 0; start < SPACE; start++) {
            uint8_t got[SPACE];
            size_t count = copied.memory.read(&copied.memory, start, got, sizeof(got));
            assert_int_equal(count, strnlen((const char *)painted + start, sizeof(got)));
            assert_int_equal(memcmp(got, painted + start, count), 0);
        }
        copied_bytes_free(&copied);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(later_spans_win_and_gaps_stop_a_read)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
