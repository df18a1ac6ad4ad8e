#include "own_memory.h"
#include "remote/layout_tables.h"
#include "remote/page_cache.h"
#include "remote/record.h"
#include "tasks/splice.h"
#include "unit.h"

enum { NEXT, COUNT, FLAG, NAME, FIELD_COUNT };
enum { FEATURE_NAMES = 1 };

static const struct field fields[] = {
    [NEXT] = {"node", "link|next"},
    [COUNT] = {"node", "count", .size = 4},
    [FLAG] = {"node", "flag"},
    [NAME] = {"node", "name", FEATURE_NAMES},
};

#define TABLED_FIELDS FIELD_COUNT
// clang-format off
static const struct layout_table tables[] = {
    LAYOUT("1.0", 0, ANY_64_BIT, {0, 8}, {8, 4}, {12, 1, 2, 3}, {16, 8})
    LAYOUT("1.0", 5, ANY_64_BIT, {8, 8}, {0, 4}, {4, 1, 2, 3}, NO_PLACE)
    LAYOUT("1.1", 0, ANY_64_BIT, NO_PLACE, {8, 4}, {12, 1, 2, 3}, {16, 8})
    {0}
};
// clang-format on

struct node {
    const struct node *next;
    int32_t count;
    uint8_t flags;
    const char *name;
};

static size_t reads;

static size_t read_counting(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    reads++;
    return read_own(self, address, buffer, size);
}

static struct memory own = {read_counting};

static void a_missing_field_costs_only_its_feature(void **state)
{
    (void)state;
    struct layout layout;
    assert_true(layout_from_places(&layout, fields, FIELD_COUNT, tables[1].places));
    assert_false(layout_has_feature(&layout, FEATURE_NAMES));
    assert_true(layout_from_places(&layout, fields, FIELD_COUNT, tables[0].places));
    assert_true(layout_has_feature(&layout, FEATURE_NAMES));
}

static bool has_next_at(struct layout *layout, void *offset)
{
    return !offset || layout->at[NEXT].offset == *(uint64_t *)offset;
}

/* Where NEXT is in the layout that is chosen, or -1. */
static int64_t choose(const char *release, uint64_t *true_offset)
{
    struct arch machine = {.word_size = 8};
    struct module module = {.arch = &machine};
    struct layout_search search = {
        fields, FIELD_COUNT, tables, &module, .complete = has_next_at, true_offset};
    layout_search_set_release(&search, release);
    struct layout layout;
    AUTO_ERROR struct error *error = layout_find(&layout, &search);
    return error ? -1 : (int64_t)layout.at[NEXT].offset;
}

static void the_nearest_table_that_fits_is_chosen(void **state)
{
    (void)state;
    assert_int_equal(choose("1.0.4", NULL), 0);
    assert_int_equal(choose("1.0.7", NULL), 8);
    assert_int_equal(choose("1.0.4", &(uint64_t){8}), 8);
    assert_int_equal(choose("1.0.4", &(uint64_t){24}), -1);
    assert_int_equal(choose("1.1.0", NULL), -1);
    assert_int_equal(choose("1.10.0", NULL), -1);
}

static bool find_only_next(void *source, const char *type, const char *name,
                           struct field_place *place)
{
    (void)source;
    place->offset = 40;
    return !strcmp(type, "node") && !strcmp(name, "next");
}

static void a_field_may_have_another_name(void **state)
{
    (void)state;
    struct layout layout;
    assert_false(layout_resolve(&layout, fields, FIELD_COUNT, find_only_next, NULL));
    assert_int_equal(layout.at[NEXT].offset, 40);
    assert_ptr_equal(layout.missing_basic, &fields[COUNT]);
}

static void a_chain_ends_at_the_first_failure(void **state)
{
    (void)state;
    struct layout layout;
    layout_from_places(&layout, fields, FIELD_COUNT, tables[0].places);
    struct remote remote = {&layout, &own};
    struct node last = {(const struct node *)8, -7, 0xf5}, first = {&last};
    assert_int_equal(REMOTE_CHAIN(&remote, (uintptr_t)&first, NEXT, FLAG), 5);
    assert_int_equal(remote_get_signed(&remote, (uintptr_t)&last, COUNT), -7);
    assert_int_equal(REMOTE_CHAIN(&remote, (uintptr_t)&first, NEXT, NEXT, NEXT, COUNT), 0);
    uint64_t value;
    assert_false(remote_read(&remote, 8, COUNT, &value));
}

static void the_cache_reads_a_page_once(void **state)
{
    (void)state;
    static uint64_t page[512] __attribute__((aligned(4096))) = {[3] = 33, [500] = 55};
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &own);
    uint64_t early = 0, late = 0;
    reads = 0;
    assert_true(memory_read_u64(&cache.memory, (uintptr_t)&page[3], &early));
    assert_true(memory_read_u64(&cache.memory, (uintptr_t)&page[500], &late));
    assert_int_equal(early + late, 88);
    assert_int_equal(reads, 1);
}

static void script_frames_go_before_the_native_frame_that_holds_them(void **state)
{
    (void)state;
    struct stack_table table = {0};
    struct trace trace = {0};
    for (uint64_t i = 1; i <= 4; i++)
        vector_push(&trace.frames, (struct trace_frame){.pc = i, .sp = i * 100});
    const struct script_frame frames[] = {{{{"inner"}}, 210},
                                          {{{"outer"}}, 210},
                                          {{{"module"}}, 399},
                                          {{{"of another stack"}}, 9000}};
    splice_frames(&trace, &table, frames, ARRAY_SIZE(frames));
    const uint64_t expected[] = {1, 0, 0, 2, 0, 3, 4};
    assert_int_equal(trace.frames.count, ARRAY_SIZE(expected));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_int_equal(trace.frames.items[i].pc, expected[i]);
    assert_string_equal(table.logical_frames.items[trace.frames.items[4].logical - 1].name.function,
                        "module");
    vector_free(&trace.frames);
    stack_table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_field_costs_only_its_feature),
        cmocka_unit_test(the_nearest_table_that_fits_is_chosen),
        cmocka_unit_test(a_field_may_have_another_name),
        cmocka_unit_test(a_chain_ends_at_the_first_failure),
        cmocka_unit_test(the_cache_reads_a_page_once),
        cmocka_unit_test(script_frames_go_before_the_native_frame_that_holds_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
