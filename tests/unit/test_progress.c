#include "base/clock.h"
#include "base/text.h"
#include "diagnose/progress/progress.h"
#include "unit.h"

static struct wait on_condition = {.kind = "condvar", .syscall = "futex"};
static struct wait on_mutex = {.class = WAIT_LOCK, .kind = "mutex", .syscall = "futex"};
static struct wait on_trace = {.kind = "trace reader (blocked)"};
static struct wait on_timer = {.kind = "sleep", .ended_by = BY_TIMEOUT};
static struct wait on_events = {.kind = "syscall", .syscall = "epoll_wait"};
static struct wait on_request = {.syscall = "recvfrom"};
static struct wait on_answer = {.syscall = "recvfrom", .traits = WAIT_STALLED};

static struct report_process *add_dump(struct report *report, int seconds)
{
    vector_push(&report->processes, (struct report_process){.pid = 7, .time = seconds * SECOND});
    return vector_last(&report->processes);
}

static int add_stack(struct report_process *process, uint64_t pc)
{
    struct report_stack stack = {.has_own_frames = true};
    vector_push(&stack.frames, (struct report_frame){.pc = pc, .module = NO_MODULE});
    vector_push(&process->stacks, stack);
    return (int)process->stacks.count - 1;
}

static struct report_thread *add_thread(struct report_process *process, pid_t tid, uint64_t pc,
                                        struct wait *wait)
{
    struct thread_counters counters = {.known = true, .cpu_ns = 100, .switches = 1};
    vector_push(&process->threads, (struct report_thread){.tid = tid,
                                                          .state = THREAD_SLEEPING,
                                                          .stack = add_stack(process, pc),
                                                          .before = counters,
                                                          .after = counters,
                                                          .wait = wait});
    return vector_last(&process->threads);
}

static void add_fiber(struct report_process *process, const char *id, uint64_t pc,
                      struct wait *wait)
{
    vector_push(&process->fibers, (struct task){.id = id,
                                                .state = FIBER_PARKED,
                                                .certain = true,
                                                .stack = add_stack(process, pc),
                                                .wait = wait});
}

/* Each finding as its tasks and its seconds. Frees the report. */
static void assert_findings(struct report *report, const char *expected)
{
    diagnose_progress(report);
    AUTO_TEXT struct text found = {0};
    VECTOR_EACH (finding, &report->findings) {
        for (const struct task_ref *task = finding->tasks;
             task < finding->tasks + finding->task_count; task++)
            if (task->fiber)
                text_printf(&found, "%s ", task->fiber);
            else
                text_printf(&found, "%d ", task->tid);
        text_printf(&found, "%s%s %ds; ", finding->motion, finding->certain ? "" : "?",
                    (int)(finding->duration / SECOND));
    }
    assert_string_equal(text_string(&found), expected);
    report_free(report);
}

UNIT_TEST(only_blocked_threads_are_stuck)
{
    struct report report = {0};
    for (int seconds = 10; seconds <= 30; seconds += 10) {
        struct report_process *process = add_dump(&report, seconds);
        add_thread(process, 1, 0x1000, &on_condition);
        add_thread(process, 2, 0x2000, &on_events);
        for (pid_t i = 0; i < 2; i++) {
            add_thread(process, 10 + i, 0x3000, &on_condition);
            add_thread(process, 20 + i, 0x4000, &on_request);
            add_thread(process, 30 + i, 0x5000, &on_answer);
            add_thread(process, 40 + i, 0x6000, &on_mutex);
        }
    }
    assert_findings(&report, "30 31 still 20s; 40 41 still 20s; ");
}

UNIT_TEST(our_own_stop_is_no_progress_but_a_wakeup_is)
{
    struct report report = {0};
    for (int i = 0; i < 4; i++) {
        struct report_process *process = add_dump(&report, 10 * (i + 1));
        struct report_thread *stopped = add_thread(process, 1, 0x1000, &on_mutex);
        stopped->before.switches = 2 * i;
        stopped->after.switches = 2 * i + 2;
        struct report_thread *woken = add_thread(process, 2, 0x2000, &on_mutex);
        woken->before.switches = woken->after.switches = i >= 2;
    }
    assert_findings(&report, "1 still 30s; 2 still 10s; ");
}

UNIT_TEST(a_busy_thread_spins_only_if_it_stays_in_one_place)
{
    struct report report = {0};
    for (int i = 1; i <= 3; i++) {
        struct report_process *process = add_dump(&report, i);
        add_thread(process, 1, 0x1000 + i, NULL);
        add_thread(process, 2, 0x10000 * i, NULL);
        VECTOR_EACH (thread, &process->threads) {
            thread->state = THREAD_RUNNING;
            thread->before.cpu_ns = thread->after.cpu_ns = i * SECOND;
        }
    }
    assert_findings(&report, "1 spinning? 2s; ");
}

UNIT_TEST(on_a_loaded_machine_a_napping_thread_is_no_spinner)
{
    struct report report = {0};
    for (int i = 1; i <= 2; i++) {
        struct report_process *process = add_dump(&report, i);
        for (pid_t tid = 1; tid <= 2; tid++) {
            struct report_thread *thread = add_thread(process, tid, 0x1000 * tid, NULL);
            thread->state = THREAD_RUNNING;
            thread->before.cpu_ns = 20 * MILLISECOND * i;
            thread->before.switches = i * (tid == 1 ? 10 : 900);
            thread->after = thread->before;
        }
    }
    assert_findings(&report, "1 spinning? 1s; ");
}

UNIT_TEST(fibers_are_never_certain)
{
    struct report report = {0};
    for (int seconds = 1; seconds <= 2; seconds++) {
        struct report_process *process = add_dump(&report, seconds);
        add_fiber(process, "alone", 0x1000, &on_condition);
        add_fiber(process, "moving", 0x2000 + seconds, &on_condition);
        add_fiber(process, "ticker", 0x3000, &on_timer);
        add_fiber(process, "worker1", 0x4000, &on_trace);
        add_fiber(process, "worker2", 0x4000, &on_condition);
        add_fiber(process, "locker", 0x5000, &on_mutex);
    }
    assert_findings(&report, "locker still? 1s; ");
}

UNIT_TEST(processes_that_only_share_a_pid_are_not_compared)
{
    struct report report = {0};
    for (int seconds = 1; seconds <= 3; seconds++)
        add_thread(add_dump(&report, seconds), 1, 0x1000, &on_mutex);
    report.processes.items[1].start_ticks = 99;
    report.processes.items[2].host = "elsewhere";
    assert_findings(&report, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_blocked_threads_are_stuck),
        cmocka_unit_test(our_own_stop_is_no_progress_but_a_wakeup_is),
        cmocka_unit_test(a_busy_thread_spins_only_if_it_stays_in_one_place),
        cmocka_unit_test(on_a_loaded_machine_a_napping_thread_is_no_spinner),
        cmocka_unit_test(fibers_are_never_certain),
        cmocka_unit_test(processes_that_only_share_a_pid_are_not_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
