#include "base/text.h"
#include "runtimes/perf_map/map_index.h"
#include "unit.h"

/* Whether the map gives the address that name, or none for NULL. */
static bool names(const char *text, uint64_t address, const char *wanted)
{
    struct map_index index = {0};
    struct arena arena = {0};
    map_index_build(&index, text, strlen(text));
    const char *found = map_index_find(&index, address, &arena);
    bool agrees = found && wanted ? strcmp(found, wanted) == 0 : found == wanted;
    arena_free(&arena);
    map_index_free(&index);
    return agrees;
}

UNIT_TEST(an_entry_covers_exactly_its_bytes)
{
    const char *map = "1ff0 20 across a page\n";
    assert_true(names(map, 0x1fef, NULL));
    assert_true(names(map, 0x1ff0, "across a page"));
    assert_true(names(map, 0x200f, "across a page"));
    assert_true(names(map, 0x2010, NULL));
    assert_true(names(map, 0x10001ff0, NULL));
}

UNIT_TEST(numbers_are_hex_in_any_style)
{
    assert_true(names("0x00007F00AB00 0x0000000000000010 jvm\n", 0x7f00ab0f, "jvm"));
    assert_true(names("ab00\t10  crlf\r\n", 0xab00, "crlf"));
}

UNIT_TEST(later_entries_win_whatever_their_size)
{
    assert_true(names("1000 10 old\n1000 10 new\n", 0x1008, "new"));
    assert_true(names("0 1000000 long\n1000 10 short\n", 0x1008, "short"));
    assert_true(names("1000 10 short\n0 1000000 long\n", 0x1008, "long"));
}

UNIT_TEST(malformed_and_unfinished_lines_are_skipped)
{
    assert_true(names("", 0, NULL));
    assert_true(names("1000 10 whole\n1000 10 hal", 0x1000, "whole"));
    assert_true(names("1000 10 good\n\n0\n0x\n1000\n1000 10\n1000 10 \n1000 0 empty\n1000 1z bad\n"
                      "10000000000001000 10 too long\nffffffffffffffff 2000 wraps\n",
                      0x1000, "good"));
}

UNIT_TEST(only_the_last_lines_of_a_huge_map_are_kept)
{
    AUTO_TEXT struct text map = {0};
    text_add(&map, "1000 10 dropped\n2000 10 kept\n");
    for (size_t i = 1; i < MAP_INDEX_MAX_LINES; i++)
        text_add(&map, "10000 10000 wide\n");
    struct map_index index = {0};
    struct arena arena = {0};
    map_index_build(&index, map.bytes, map.length);
    assert_null(map_index_find(&index, 0x1000, &arena));
    assert_string_equal(map_index_find(&index, 0x2000, &arena), "kept");
    assert_string_equal(map_index_find(&index, 0x1ffff, &arena), "wide");
    assert_in_range(index.links.count, MAP_INDEX_MAX_LINES, 3 * MAP_INDEX_MAX_LINES);
    arena_free(&arena);
    map_index_free(&index);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_entry_covers_exactly_its_bytes),
        cmocka_unit_test(numbers_are_hex_in_any_style),
        cmocka_unit_test(later_entries_win_whatever_their_size),
        cmocka_unit_test(malformed_and_unfinished_lines_are_skipped),
        cmocka_unit_test(only_the_last_lines_of_a_huge_map_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
