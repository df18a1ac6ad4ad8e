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
static struct wait on_answer = {.syscall = "recvfrom", .traits = WAIT_STALLED | WAIT_ASKS};
static struct check_rules rules;

static struct report_process *add_dump(struct report *report, int seconds)
{
    vector_push(
        &report->processes,
        (struct report_process){.pid = 7, .time = seconds * SECOND, .traffic.is_known = true});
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
                                                          .fiber = NO_FIBER,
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
    diagnose_progress(report, &rules);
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

static void assert_findings_of_a_server(struct traffic traffic, const char *expected)
{
    struct report report = {0};
    for (int seconds = 10; seconds <= 30; seconds += 10) {
        struct report_process *process = add_dump(&report, seconds);
        process->traffic = traffic;
        add_thread(process, 1, 0x1000, &on_condition);
        add_thread(process, 2, 0x2000, &on_events);
        for (pid_t i = 0; i < 2; i++) {
            add_thread(process, 10 + i, 0x3000, &on_condition);
            add_thread(process, 20 + i, 0x4000, &on_request);
            add_thread(process, 30 + i, 0x5000, &on_answer);
            add_thread(process, 40 + i, 0x6000, &on_mutex);
        }
    }
    assert_findings(&report, expected);
}

UNIT_TEST(a_wait_for_an_answer_counts_only_if_strict_or_if_clients_wait)
{
    assert_findings_of_a_server((struct traffic){true}, "40 41 still 20s; ");
    rules.strict = true;
    assert_findings_of_a_server((struct traffic){true}, "40 41 still 20s; 30 31 still 20s; ");
    rules.strict = false;
}

static void assert_findings_of_a_worker(struct traffic traffic, struct wait *wait,
                                        uint64_t accepted, const char *expected)
{
    struct report report = {0};
    for (int seconds = 10; seconds <= 30; seconds += 10) {
        struct report_process *process = add_dump(&report, seconds);
        process->traffic = traffic;
        process->traffic.first_in_line = accepted * seconds;
        add_thread(process, 1, 0x1000, wait);
    }
    assert_findings(&report, expected);
}

UNIT_TEST(clients_count_only_while_none_is_served)
{
    const struct backlog old = {2, 15 * SECOND}, young = {2, SECOND};
    assert_findings_of_a_worker((struct traffic){true, .unaccepted = old}, &on_condition, 0,
                                "1 still? 15s; ");
    assert_findings_of_a_worker((struct traffic){true, .unaccepted = young}, &on_condition, 0, "");
    assert_findings_of_a_worker((struct traffic){true, .unaccepted = old}, &on_condition, 1, "");
    assert_findings_of_a_worker(
        (struct traffic){true, .unread = old, .has_answered = true, .since_answer = SECOND},
        &on_condition, 0, "");
}

UNIT_TEST(a_request_in_hand_may_be_a_long_poll)
{
    struct traffic traffic = {true, .unanswered = {2, 25 * SECOND}};
    assert_findings_of_a_worker(traffic, &on_condition, 0, "");
    assert_findings_of_a_worker(traffic, &on_answer, 0, "1 still 20s; ");
    assert_findings_of_a_worker((struct traffic){true, .unanswered = {1, 25 * SECOND}}, &on_answer,
                                0, "");
    traffic.is_deaf = true;
    assert_findings_of_a_worker(traffic, &on_condition, 0, "1 still? 20s; ");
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

/* One thread that runs at every dump. The arguments grow by that much from each to the next. */
static void assert_findings_of_a_runner(struct thread_counters step, struct traffic traffic,
                                        const char *expected)
{
    struct report report = {0};
    for (uint64_t i = 1; i <= 3; i++) {
        struct report_process *process = add_dump(&report, (int)i);
        struct report_thread *thread = add_thread(process, 1, 0x1000 * i, NULL);
        process->traffic = (struct traffic){true, traffic.fingerprint * i, traffic.is_partial};
        thread->state = THREAD_RUNNING;
        thread->before = thread->after = (struct thread_counters){
            true, step.cpu_ns * i, i, true, step.sleeps * i, step.io_bytes * i, step.system_ns * i};
    }
    assert_findings(&report, expected);
}

UNIT_TEST(a_thread_spins_only_if_it_provably_completes_nothing)
{
    const struct traffic quiet = {0}, moving = {.fingerprint = 1}, partial = {.is_partial = true};
    const struct thread_counters computes = {.cpu_ns = SECOND},
                                 calls = {.cpu_ns = SECOND, .system_ns = SECOND / 5};
    assert_findings_of_a_runner(computes, quiet, "1 spinning? 2s; ");
    assert_findings_of_a_runner(computes, partial, "1 spinning? 2s; ");
    assert_findings_of_a_runner(calls, quiet, "1 spinning? 2s; ");
    assert_findings_of_a_runner(calls, partial, "");
    assert_findings_of_a_runner(computes, moving, "");
    assert_findings_of_a_runner((struct thread_counters){.cpu_ns = SECOND, .io_bytes = 1}, quiet,
                                "");
}

UNIT_TEST(on_a_loaded_machine_a_napping_thread_is_no_spinner)
{
    const struct traffic quiet = {0};
    assert_findings_of_a_runner((struct thread_counters){.cpu_ns = 30 * MILLISECOND}, quiet,
                                "1 spinning? 2s; ");
    assert_findings_of_a_runner((struct thread_counters){.cpu_ns = 30 * MILLISECOND, .sleeps = 900},
                                quiet, "");
    assert_findings_of_a_runner((struct thread_counters){0}, quiet, "");
}

UNIT_TEST(a_queue_that_some_have_left_is_moving)
{
    struct report report = {0};
    for (int seconds = 1; seconds <= 2; seconds++) {
        struct report_process *process = add_dump(&report, seconds);
        add_fiber(process, "unlucky", 0x1000, &on_mutex);
        add_fiber(process, seconds == 1 ? "earlier" : "later", 0x1000, &on_mutex);
    }
    assert_findings(&report, "");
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
        cmocka_unit_test(a_wait_for_an_answer_counts_only_if_strict_or_if_clients_wait),
        cmocka_unit_test(clients_count_only_while_none_is_served),
        cmocka_unit_test(a_request_in_hand_may_be_a_long_poll),
        cmocka_unit_test(our_own_stop_is_no_progress_but_a_wakeup_is),
        cmocka_unit_test(a_thread_spins_only_if_it_provably_completes_nothing),
        cmocka_unit_test(on_a_loaded_machine_a_napping_thread_is_no_spinner),
        cmocka_unit_test(a_queue_that_some_have_left_is_moving),
        cmocka_unit_test(fibers_are_never_certain),
        cmocka_unit_test(processes_that_only_share_a_pid_are_not_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
