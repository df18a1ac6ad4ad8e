#include "unit.h"

#include "base/clock.h"
#include "base/hash_map.h"
#include "remote/resident.h"
#include "runtimes/stack_search/machine/machine.h"
#include "runtimes/stack_search/scan/word_filter.h"

#include <fcntl.h>
#include <sys/mman.h>

static uint64_t next_random(void)
{
    static uint64_t count;
    return hash_mix(hash_mix(0, ++count), 1);
}

static uint64_t random_set(struct ranges *set)
{
    uint64_t bits = 0;
    for (int i = 0; i < 6; i++) {
        uint64_t start = next_random() % 56, size = next_random() % 9;
        ranges_add(set, start, start + size);
        bits |= ((UINT64_C(1) << size) - 1) << start;
    }
    ranges_tidy(set);
    return bits;
}

static void assert_set_is(const struct ranges *set, uint64_t bits)
{
    for (unsigned address = 0; address < 64; address++)
        assert_int_equal(ranges_contain(set, address), bits >> address & 1);
    assert_int_equal(ranges_size(set), __builtin_popcountll(bits));
}

UNIT_TEST(ranges_agree_with_bits)
{
    for (int round = 0; round < 500; round++) {
        AUTO_OWNER(struct ranges, list) set = {0}, other = {0}, third = {0};
        uint64_t bits = random_set(&set) & ~random_set(&other);
        ranges_subtract(&set, &other);
        assert_set_is(&set, bits);
        bits &= random_set(&third);
        ranges_intersect(&set, &third);
        assert_set_is(&set, bits);
    }
}

UNIT_TEST(both_scanners_pass_all_that_is_in_the_set)
{
    const struct word_scanner *fastest = fastest_word_scanner();
    for (size_t count = 0; count <= PAGE_WORDS; count++) {
        AUTO_OWNER(struct ranges, list) set = {0};
        random_set(&set);
        struct word_filter filter = word_filter_covering(&set);
        uint8_t storage[SMALL_PAGE + 1], *bytes = storage + count % 2;
        size_t members = 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t word = next_random() % 128 | (next_random() % 4 ? 0 : UINT64_C(1) << 63);
            memcpy(bytes + i * sizeof(word), &word, sizeof(word));
            members += ranges_contain(&set, word);
        }
        uint16_t expected[PAGE_WORDS], got[PAGE_WORDS];
        size_t passed = portable_word_scanner.select(bytes, count, &filter, expected);
        assert_int_equal(fastest->select(bytes, count, &filter, got), passed);
        assert_memory_equal(got, expected, passed * sizeof(*got));
        for (size_t i = 0; i < passed; i++)
            members -= ranges_contain(&set, word_at(bytes, got[i]));
        assert_int_equal(members, 0);

        struct address_range one = {count % 128, count % 128 + 1};
        assert_int_equal(fastest->any(bytes, count, one),
                         portable_word_scanner.any(bytes, count, one));
    }
}

UNIT_TEST(both_ways_of_listing_pages_find_those_that_were_written)
{
    // Enough separate pages, and then enough together, for either limit of one scan.
    const size_t page = (size_t)getpagesize(), scattered = 3000, pages = scattered + 20000;
    char *area =
        mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(area, MAP_FAILED);
    madvise(area, pages * page, MADV_NOHUGEPAGE);
    AUTO_OWNER(struct ranges, list) written = {0}, whole = {0};
    ranges_add(&whole, (uintptr_t)area, (uintptr_t)area + pages * page);
    for (size_t i = 0; i < pages; i += i < scattered ? 2 : 1) {
        area[i * page] = 1;
        ranges_add(&written, (uintptr_t)area + i * page, (uintptr_t)area + (i + 1) * page);
    }
    struct mapping mapping = {(uintptr_t)area, (uintptr_t)area + pages * page, .readable = true,
                              .writable = true, .path = ""};
    struct maps maps = {.list = {&mapping, 1, 1}};
    AUTO_CLOSE int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);

    struct residency found[2] = {0};
    assert_true(residency_read(pagemap, &maps, NO_DEADLINE, &found[0]));
    bool can_scan = residency_scan(pagemap, &maps, NO_DEADLINE, &found[1]);
    for (int i = 0; i <= can_scan; i++) {
        ranges_intersect(&found[i].present, &whole);
        assert_int_equal(found[i].present.list.count, written.list.count);
        assert_memory_equal(found[i].present.list.items, written.list.items,
                            written.list.count * sizeof(struct address_range));
        residency_free(&found[i]);
    }
    munmap(area, pages * page);
}

#define CODE(literal) ((struct span){0x1000, sizeof(literal) - 1, (const uint8_t *)(literal)})
#define PUSH_SIX "\x55\x53\x41\x54\x41\x55\x41\x56\x41\x57"
#define POP_SIX "\x41\x5f\x41\x5e\x41\x5d\x41\x5c\x5b\x5d"
#define SWAP_SP "\x48\x89\x27\x48\x8b\x26"

UNIT_TEST(a_routines_layout_is_read_from_its_code)
{
    struct span code = CODE(PUSH_SIX SWAP_SP POP_SIX "\xc3");
    struct switch_routine routine;
    assert_true(switch_machine_x86_64.decode_switch(code, &routine));
    assert_int_equal(routine.size, code.size);
    assert_int_equal(routine.layout.slot_from_handle, 0x30);
    assert_int_equal(routine.layout.saved[X86_64_RBP].in, PLACE_STACK);
    assert_int_equal(routine.layout.saved[X86_64_RBP].offset, 0x28);
    assert_int_equal(routine.layout.saved[X86_64_R15].offset, 0);
    while (code.size-- > 0)
        assert_false(switch_machine_x86_64.decode_switch(code, &routine));
}

UNIT_TEST(other_code_that_moves_sp_is_no_switch)
{
    const struct switch_machine *machine = &switch_machine_x86_64;
    assert_true(machine->contains_switch(CODE("\xcc\x0f" PUSH_SIX SWAP_SP POP_SIX "\xc3")));
    // A call on another stack; a longjmp; too few registers.
    assert_false(machine->contains_switch(CODE(PUSH_SIX SWAP_SP "\xff\xd2" POP_SIX "\xc3")));
    assert_false(machine->contains_switch(CODE(PUSH_SIX "\x48\x8b\x26" POP_SIX "\xc3")));
    assert_false(machine->contains_switch(CODE("\x90\x90\x90\x90\x90\x55" SWAP_SP POP_SIX "\xc3")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_agree_with_bits),
        cmocka_unit_test(both_scanners_pass_all_that_is_in_the_set),
        cmocka_unit_test(both_ways_of_listing_pages_find_those_that_were_written),
        cmocka_unit_test(a_routines_layout_is_read_from_its_code),
        cmocka_unit_test(other_code_that_moves_sp_is_no_switch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
