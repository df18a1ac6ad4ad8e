#include "report/short_name.h"
#include "unit.h"

static void assert_shortened(const char *name, size_t columns, const char *expected)
{
    AUTO_TEXT struct text text = {0};
    text_add(&text, name);
    shorten_name(&text, columns);
    assert_string_equal(text_string(&text), expected);
}

UNIT_TEST(the_deepest_arguments_go_first)
{
    const char *name = "map<string<char>, vector<pair<int, int>>>::at(key const&)";
    assert_shortened(name, 60, name);
    assert_shortened(name, 55, "map<string<char>, vector<pair<…>>>::at(key const&)");
    assert_shortened(name, 45, "map<string<…>, vector<…>>::at(key const&)");
    assert_shortened(name, 1, "map<…>::at(…)");
}

UNIT_TEST(brackets_that_are_part_of_the_name_stay)
{
    assert_shortened("ns::operator<<(stream&, box<int>)", 1, "ns::operator<<(…)");
    assert_shortened("box<int>::operator()()", 1, "box<…>::operator()()");
    assert_shortened("box<int>::operator->()", 1, "box<…>::operator->()");
    assert_shortened("(anonymous namespace)::f(int)", 1, "(anonymous namespace)::f(…)");
    assert_shortened("<Box<fn() -> u8> as Drop>::drop", 1, "<Box<…> as Drop>::drop");
    assert_shortened("net/http.(*Server).Serve", 1, "net/http.(*Server).Serve");
    assert_shortened("f<a<b(c>d)", 1, "f<a<b(c>d)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_deepest_arguments_go_first),
        cmocka_unit_test(brackets_that_are_part_of_the_name_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
