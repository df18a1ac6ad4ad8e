/* A module made from this very program. */
#include "base/file.h"
#include "in_worker.h"
#include "symbolize/demangle.h"
#include "symbolize/symbolize.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

static int note_bias(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *bias)
{
    *(uint64_t *)bias = object->dlpi_addr;
    return 1;
}

/* From a copy, which `fd` can change. */
static struct module *open_self(int *fd)
{
    AUTO_TEXT struct text bytes = {0};
    assert_true(file_read(AT_FDCWD, "/proc/self/exe", GIB, &bytes));
    *fd = memfd_create("self", 0);
    assert_true(file_write_all(*fd, bytes.bytes, bytes.length));
    struct elf_file *file;
    assert_null(elf_file_open(dup(*fd), "self", &file));
    uint64_t bias = 0;
    dl_iterate_phdr(note_bias, &bias);
    struct module *module = module_new(arch_native(), file, "self", (uint64_t[]){1, 1}, NULL);
    module->bias = bias;
    return module;
}

UNIT_TEST(its_own_functions_are_found)
{
    AUTO_CLOSE int fd = -1;
    struct module *module = open_self(&fd);
    struct arena arena = {0};
    struct symbol_match match;
    uint64_t address = (uintptr_t)open_self;
    assert_true(module_find_symbol(module, "module_new", &match));
    assert_int_equal(match.address, (uintptr_t)module_new);
    assert_true(module_function_at(module, address + 1, &match));
    assert_int_equal(match.address, address);
    assert_string_equal(module_symbol_at(module, address, &arena, NULL), "open_self");
    assert_non_null(module->build_id);
    module_free(module);
    arena_free(&arena);
}

WORKER_TEST(a_file_that_shrinks_while_it_is_read_gets_a_warning)
{
    AUTO_CLOSE int fd = -1;
    struct module *module = open_self(&fd);
    struct arena arena = {0};
    uint64_t address = (uintptr_t)open_self;
    module_symbol_at(module, address, &arena, NULL);
    assert_int_equal(ftruncate(fd, 0), 0);
    struct code_names names = {.arena = &arena};
    assert_false(symbolize_in_module(module, address, &names));
    assert_false(module_unwind_rule(module, address, &arena, &(struct unwind_rule){0}));
    assert_string_equal(module->warnings.list.items[0].message,
                        "reading self failed because it was truncated meanwhile");
}

UNIT_TEST(symbols_are_demangled)
{
    static const char *const cases[][2] = {
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"_ZN5store5Table6insertEiPKc@V1", "store::Table::insert(int, char const*)"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_RNvNtCs1234_5store5table6insert.llvm.123", "store::table::insert"},
        {"_D5store5Table6insertMFiZv", "store.Table.insert(int)"},
        {"_DYNAMIC", "_DYNAMIC"},
        {"_ZN5store", "_ZN5store"},
        {"", ""},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(demangle(&arena, cases[i][0]), cases[i][1]);
    arena_free(&arena);
}

WORKER_TEST(a_name_that_doubles_at_each_step_stays_mangled)
{
    AUTO_TEXT struct text symbol = {0};
    text_add(&symbol, "_Z1f1AIiiE");
    for (const char *earlier = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *earlier; earlier++)
        text_printf(&symbol, "S_IS%c_S%c_E", *earlier, *earlier);
    struct arena arena = {0};
    assert_string_equal(demangle(&arena, symbol.bytes), symbol.bytes);
    arena_free(&arena);
}

int main(void)
{

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_own_functions_are_found),
        cmocka_unit_test(a_file_that_shrinks_while_it_is_read_gets_a_warning),
        cmocka_unit_test(symbols_are_demangled),
        cmocka_unit_test(a_name_that_doubles_at_each_step_stays_mangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
