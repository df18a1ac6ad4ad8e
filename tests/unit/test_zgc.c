#include "own_memory.h"
#include "runtimes/hotspot/zgc.h"
#include "unit.h"

enum { OFFSET = 0x40, IN_OLD = 0x1000, IN_YOUNG = 0x2000, FIRST_COLOUR_BIT = 12 };
enum { YOUNG_IS_STALE = 1, OLD_IS_STALE = 2, ONE_REMEMBERED = 0x10, BOTH_REMEMBERED = 0x30 };

struct forwarding {
    uint64_t start, shift, length, entry;
};

static struct forwarding moving_to(uint64_t offset)
{
    return (struct forwarding){0, 3, 1, (uint64_t)(OFFSET >> 3) << 46 | offset << 1 | 1};
}

/* Each generation has moved an object away from the same address. */
static uint64_t resolve(unsigned stale, uint64_t remembered)
{
    static const struct layout layout = {{
        [GRANULE_SHIFT] = {21, 8},
        [Z_FORWARDING] = {0, offsetof(struct forwarding, entry)},
        [FORWARDING_START] = {offsetof(struct forwarding, start), 8},
        [FORWARDING_SHIFT] = {offsetof(struct forwarding, shift), 8},
        [FORWARDING_LENGTH] = {offsetof(struct forwarding, length), 8},
    }};
    const struct forwarding old = moving_to(IN_OLD), young = moving_to(IN_YOUNG);
    const struct forwarding *maps[] = {&old, &young};
    struct zgc zgc = {ZGC_GENERATIONAL, UINT32_MAX,
                      .forwardings = {(uintptr_t)&maps[0], (uintptr_t)&maps[1]}};
    struct memory own = {read_own};
    unsigned bit = FIRST_COLOUR_BIT + stale;
    return zgc_resolve(&zgc, &(struct remote){&layout, &own}, 1 << FIRST_COLOUR_BIT,
                       (uint64_t)OFFSET << (bit + 1) | 1U << bit | remembered);
}

static void the_colour_says_which_generation_moved_it(void **state)
{
    (void)state;
    assert_int_equal(resolve(0, ONE_REMEMBERED), OFFSET);
    assert_int_equal(resolve(YOUNG_IS_STALE, ONE_REMEMBERED), IN_YOUNG);
    assert_int_equal(resolve(OLD_IS_STALE, ONE_REMEMBERED), IN_OLD);
}

static void if_both_have_moved_the_remembered_bits_decide(void **state)
{
    (void)state;
    assert_int_equal(resolve(YOUNG_IS_STALE | OLD_IS_STALE, ONE_REMEMBERED), IN_YOUNG);
    assert_int_equal(resolve(YOUNG_IS_STALE | OLD_IS_STALE, BOTH_REMEMBERED), IN_OLD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_colour_says_which_generation_moved_it),
        cmocka_unit_test(if_both_have_moved_the_remembered_bits_decide),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
