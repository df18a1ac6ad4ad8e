#include "base/key_map.h"
#include "unit.h"

UNIT_TEST(keys_with_one_hash_stay_apart)
{
    // A second word can cancel any difference in the first.
    uint64_t factor = 0xff51afd7ed558ccdU;
    struct key first = KEY(1, 0),
               second = KEY(2, hash_mix(0, 1) * factor ^ hash_mix(0, 2) * factor);
    assert_int_equal(hash_mix(hash_mix(0, first.word[0]), first.word[1]),
                     hash_mix(hash_mix(0, second.word[0]), second.word[1]));
    struct key_map map = {0};
    key_map_put(&map, first, 10);
    assert_null(key_map_find(&map, second));
    key_map_put(&map, second, 20);
    assert_int_equal(*key_map_find(&map, first), 10);
    assert_int_equal(*key_map_find(&map, second), 20);
    key_map_free(&map);
}

UNIT_TEST(strings_are_copied_and_null_is_not_empty)
{
    struct key_map map = {0};
    char name[] = "one";
    key_map_put(&map, STRING_KEY(name, ""), 1);
    name[0] = 'x';
    key_map_put(&map, STRING_KEY("one", ""), 2);
    assert_int_equal(map.by_hash.count, 1);
    assert_int_equal(*key_map_find(&map, STRING_KEY("one", "")), 2);
    assert_null(key_map_find(&map, STRING_KEY("one")));
    assert_null(key_map_find(&map, STRING_KEY("on", "e")));
    key_map_free(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_with_one_hash_stay_apart),
        cmocka_unit_test(strings_are_copied_and_null_is_not_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
