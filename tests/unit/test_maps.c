#include "unit.h"

#include "snapshot/maps.h"

#include <sys/sysmacros.h>

static struct maps parse(const char *text)
{
    struct maps maps = {0};
    maps_parse(&maps, text, strlen(text));
    return maps;
}

UNIT_TEST(reads_every_field)
{
    struct maps maps = parse("1000-3000 r-xp 0000a000 fe:1a 77      /a b/c\\012d (deleted)\n"
                             "4000-5000 rw-s 00000000 00:00 0 \n");
    const struct mapping *code = maps_find(&maps, 0x2fff);
    assert_string_equal(code->path, "/a b/c\nd");
    assert_true(code->deleted && code->executable && code->readable && !code->writable);
    assert_int_equal(code->offset, 0xa000);
    assert_int_equal(code->device, makedev(0xfe, 0x1a));
    assert_int_equal(code->inode, 77);
    assert_null(maps_find(&maps, 0x3000));
    assert_true(maps_find_from(&maps, 0x3000)->shared);
    assert_string_equal(maps_find(&maps, 0x4000)->path, "");
    assert_null(maps_find_from(&maps, 0x5000));
    maps_free(&maps);
}

UNIT_TEST(skips_nonsense_and_prefers_the_later_line)
{
    struct maps maps = parse("1000-4000 r--p 0 0:0 0\nnonsense\n9000-8000 r--p 0 0:0 0\n"
                             "5000-6000 r--p 0 0:0 0\n2000-7000 rw-p 0 0:0 0\n8000-9000 r-");
    assert_int_equal(maps.list.count, 2);
    assert_int_equal(maps.list.items[0].end, 0x2000);
    assert_true(maps_find(&maps, 0x5000)->writable);
    maps_free(&maps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_field),
        cmocka_unit_test(skips_nonsense_and_prefers_the_later_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
