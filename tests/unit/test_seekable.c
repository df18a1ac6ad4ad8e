#include "modules/seekable.h"
#include "unit.h"

#include <libdeflate.h>

#define PLAIN_SIZE (5 * MIB + 123)

static uint8_t plain[PLAIN_SIZE], packed[PLAIN_SIZE], part[PLAIN_SIZE];
static unsigned seed = 1;

static size_t random_below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

/* Letters and repeats of earlier ones, so that inflating has to look back. */
static struct span pack(int level)
{
    for (size_t at = 0; at < PLAIN_SIZE;) {
        size_t back = 1 + random_below(32 * KIB), end = at + random_below(40);
        plain[at++] = (uint8_t)('a' + random_below(26));
        for (; at < MIN(end, PLAIN_SIZE) && at >= back; at++)
            plain[at] = plain[at - back];
    }
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(level);
    size_t size = libdeflate_zlib_compress(compressor, plain, PLAIN_SIZE, packed, sizeof(packed));
    libdeflate_free_compressor(compressor);
    return (struct span){0, size, packed};
}

static void assert_part(struct seekable *stream, size_t offset, size_t size)
{
    assert_true(seekable_read(stream, offset, part, size));
    assert_true(memcmp(part, plain + offset, size) == 0);
}

UNIT_TEST(parts_in_any_order)
{
    for (int level = 1; level <= 9; level += 8) {
        struct seekable *stream = seekable_new(NULL, pack(level), PLAIN_SIZE);
        assert_non_null(stream);
        for (int i = 0; i < 200; i++) {
            size_t offset = random_below(PLAIN_SIZE), size = random_below(i % 8 ? 64 : MIB);
            assert_part(stream, offset, MIN(size, PLAIN_SIZE - offset));
        }
        assert_part(stream, 0, PLAIN_SIZE);
        assert_false(seekable_read(stream, PLAIN_SIZE - 1, part, 2));
        seekable_free(stream);
    }
}

UNIT_TEST(a_stream_that_is_cut_short_keeps_its_beginning)
{
    struct span input = pack(1);
    input.size /= 2;
    struct seekable *stream = seekable_new(NULL, input, PLAIN_SIZE);
    assert_false(seekable_read(stream, PLAIN_SIZE - KIB, part, KIB));
    assert_part(stream, MIB, KIB);
    seekable_free(stream);
}

UNIT_TEST(a_stream_that_is_shorter_than_it_claims_ends)
{
    struct seekable *stream = seekable_new(NULL, pack(1), 2 * PLAIN_SIZE);
    assert_false(seekable_read(stream, PLAIN_SIZE, part, 1));
    assert_part(stream, PLAIN_SIZE - 1, 1);
    seekable_free(stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_in_any_order),
        cmocka_unit_test(a_stream_that_is_cut_short_keeps_its_beginning),
        cmocka_unit_test(a_stream_that_is_shorter_than_it_claims_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
