#include "report/group/ranges.h"
#include "unit.h"

static void assert_ranges(const char *names, size_t max_ranges, const char *expected)
{
    AUTO_FREE(char) copy = xstrdup(names);
    struct name_set set = {0};
    for (char *rest = copy; rest;)
        name_set_add(&set, strsep(&rest, " "));
    AUTO_TEXT struct text found = {0};
    name_set_describe(&set, &found, "", max_ranges);
    assert_string_equal(text_string(&found), expected);
    name_set_free(&set);
}

UNIT_TEST(numbers)
{
    assert_ranges("11 9 10 10 7", 9, "7, 9-11");
    assert_ranges("1 3 4 6 8 9", 2, "1, 3-4 and 3 more");
}

UNIT_TEST(hosts_as_clustershell_reads_them)
{
    assert_ranges("node100 node099 node098 node007", 9, "node[007,098-100]");
    assert_ranges("n9 n10 n010", 9, "n[9-10,010]");
    assert_ranges("n09 n010", 9, "n[09,010]");
    assert_ranges("r1n1 r1n2 r2n1 login", 9, "login, r1n[1-2], r2n1");
    assert_ranges("web1.dc2.example web2.dc2.example", 9, "web[1-2].dc2.example");
    assert_ranges("10.0.0.2 10.0.0.1", 9, "10.0.0.[1-2]");
    assert_ranges("n n1 n2", 9, "n, n[1-2]");
}

UNIT_TEST(a_number_too_long_to_count_stays_text)
{
    assert_ranges("x99999999999999999999998 x99999999999999999999999", 9,
                  "x99999999999999999999998, x99999999999999999999999");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers),
        cmocka_unit_test(hosts_as_clustershell_reads_them),
        cmocka_unit_test(a_number_too_long_to_count_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
