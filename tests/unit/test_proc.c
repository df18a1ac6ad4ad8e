#include "unit.h"

#include "target/kernel_bugs.h"
#include "target/proc.h"

UNIT_TEST(stat_with_a_name_that_imitates_fields)
{
    struct proc_stat stat;
    assert_true(
        proc_parse_stat("7 (a) R 1 (b) S 5 7 7 0 -1 64 0 0 0 0 1 2 0 0 20 0 3 0 991 1", &stat));
    assert_string_equal(stat.name, "a) R 1 (b");
    assert_int_equal(stat.state, 'S');
    assert_int_equal(stat.ppid, 5);
    assert_int_equal(stat.flags, 64);
    assert_int_equal(stat.thread_count, 3);
    assert_int_equal(stat.start_ticks, 991);
    assert_false(proc_parse_stat("7 (a) S 5 7", &stat));
}

UNIT_TEST(status_of_a_thread_in_nested_namespaces)
{
    struct proc_status status;
    assert_true(proc_parse_status("Name:\tTgid:\t9\nTgid:\t40\nTracerPid:\t3\nUid:\t1\t2\t3\t4\n"
                                  "VmSize:\t   12 kB\nVmExe:\t    4 kB\nVmLib:\t 1 kB\n"
                                  "NSpid:\t41\t12\t2\nSigCgt:\t0000000000010000\n"
                                  "voluntary_ctxt_switches:\t5\nnonvoluntary_ctxt_switches:\t6\n",
                                  &status));
    assert_int_equal(status.tgid, 40);
    assert_int_equal(status.tracer, 3);
    assert_int_equal(status.mapped_bytes, 12 * 1024);
    assert_int_equal(status.code_bytes, 5 * 1024);
    assert_int_equal(status.effective_uid, 2);
    assert_int_equal(status.inner_id, 2);
    assert_int_equal(status.caught_signals, 0x10000);
    assert_int_equal(status.switches, 11);
}

UNIT_TEST(the_three_forms_of_syscall)
{
    struct proc_syscall call;
    assert_true(proc_parse_syscall("running\n", &call) && call.running);
    assert_true(proc_parse_syscall("-1 0x7f00 0x4010\n", &call));
    assert_true(call.syscall.number == NO_SYSCALL && call.sp == 0x7f00 && call.pc == 0x4010);
    assert_true(proc_parse_syscall("202 0x1 0x2 0x3 0x4 0x5 0x6 0x7f00 0x4010\n", &call));
    assert_true(call.syscall.number == 202 && call.syscall.argument[5] == 6 && call.pc == 0x4010);
    assert_false(proc_parse_syscall("202 0x1 0x2", &call));
    assert_false(proc_parse_syscall("", &call));
}

UNIT_TEST(kernels_with_known_bugs)
{
    assert_false(release_has_bug("6.16.12+deb13-amd64", "x86_64", BUG_PERF_TIMER_OUTLIVES_EVENT));
    assert_true(release_has_bug("6.17.0-14-generic", "x86_64", BUG_PERF_TIMER_OUTLIVES_EVENT));
    assert_true(release_has_bug("6.18.5", "aarch64", BUG_PERF_TIMER_OUTLIVES_EVENT));
    assert_false(release_has_bug("6.18.6", "x86_64", BUG_PERF_TIMER_OUTLIVES_EVENT));
    assert_true(release_has_bug("6.1.141", "aarch64", BUG_SAMPLE_DURING_EXIT));
    assert_false(release_has_bug("6.1.176-1 (2026)", "aarch64", BUG_SAMPLE_DURING_EXIT));
    assert_false(release_has_bug("6.1.141", "x86_64", BUG_SAMPLE_DURING_EXIT));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_with_known_bugs),
        cmocka_unit_test(stat_with_a_name_that_imitates_fields),
        cmocka_unit_test(status_of_a_thread_in_nested_namespaces),
        cmocka_unit_test(the_three_forms_of_syscall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
