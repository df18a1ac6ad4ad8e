/* Findings from hand-made waits, and from random ones against a model that tries everything. */
#include "base/text.h"
#include "diagnose/findings/findings.h"
#include "unit.h"

#define PID 100
#define MOST_TASKS 12
#define MOST_HOLDERS 3
#define SEEDS 20000

enum { EXITED = -1, OUTSIDE = -2 };

/* A holder is a task's index, or one of those two. */
struct model_task {
    bool waits;
    enum wait_class class;
    unsigned ended_by;
    int holders[MOST_HOLDERS];
    size_t holder_count;
    enum thread_state state;
};

/* The threads come first, and then the fibers. */
struct model {
    int threads, count;
    struct model_task tasks[MOST_TASKS];
};

static const char *const ids[MOST_TASKS] = {"0", "1", "2", "3", "4",  "5",
                                            "6", "7", "8", "9", "10", "11"};

static struct holder holder_at(const struct model *model, int index)
{
    if (index < 0)
        return (struct holder){PID + 50, PID + 50, .exited = index == EXITED};
    return index < model->threads ? (struct holder){PID, PID + index}
                                  : (struct holder){PID, .fiber = ids[index]};
}

static struct wait *wait_of(const struct model *model, int index, struct arena *arena)
{
    const struct model_task *task = &model->tasks[index];
    if (!task->waits)
        return NULL;
    struct wait *wait = arena_alloc(arena, sizeof(*wait));
    *wait = (struct wait){"test", task->class, .ended_by = task->ended_by,
                          .holders = arena_alloc(arena, MOST_HOLDERS * sizeof(struct holder))};
    for (; wait->holder_count < task->holder_count; wait->holder_count++)
        wait->holders[wait->holder_count] = holder_at(model, task->holders[wait->holder_count]);
    return wait;
}

static void derive(const struct model *model, struct report *report, struct findings *findings)
{
    struct report_process process = {.pid = PID};
    for (int i = 0; i < model->count; i++) {
        struct wait *wait = wait_of(model, i, &report->arena);
        enum thread_state state = model->tasks[i].state ?: wait ? THREAD_SLEEPING : THREAD_RUNNING;
        if (i < model->threads)
            vector_push(&process.threads,
                        (struct report_thread){PID + i, .state = state, .consistent = true,
                                               .stack = NO_STACK, .fiber = NO_FIBER, .wait = wait});
        else
            vector_push(&process.fibers,
                        (struct task){ids[i], .state = wait ? FIBER_PARKED : FIBER_RUNNABLE,
                                      .stack = NO_STACK, .certain = true, .wait = wait});
    }
    vector_push(&report->processes, process);
    derive_findings(report, false, findings);
}

static unsigned set_of(const struct task_ref *tasks, size_t count)
{
    unsigned set = 0;
    for (size_t i = 0; i < count; i++) {
        long index = tasks[i].fiber ? strtol(tasks[i].fiber, NULL, 10) : tasks[i].tid - PID;
        assert_false(set >> index & 1);
        set |= 1U << index;
    }
    return set;
}

static void add_set(struct text *text, const char *label, unsigned set)
{
    text_add(text, set ? label : "");
    for (int i = 0; i < MOST_TASKS; i++)
        if (set >> i & 1)
            text_printf(text, " %d", i);
}

static void assert_findings(struct model model, const char *expected)
{
    struct report report = {0};
    AUTO_OWNER(struct findings, list) findings = {0};
    AUTO_TEXT struct text found = {0};
    derive(&model, &report, &findings);
    VECTOR_EACH (finding, &findings.list) {
        text_printf(&found, "%s%s", finding->certain ? "" : "possible ", finding->name);
        add_set(&found, ":", set_of(finding->tasks, finding->task_count));
        add_set(&found, " blocks", set_of(finding->blocked, finding->blocked_count));
        text_add(&found, ". ");
    }
    assert_string_equal(text_string(&found), expected);
    report_free(&report);
}

#define RUNS                                                                                       \
    {                                                                                              \
        0                                                                                          \
    }
#define LOCK(holder, by)                                                                           \
    {                                                                                              \
        true, WAIT_LOCK, by, {holder}, 1                                                           \
    }
#define EVENT(by)                                                                                  \
    {                                                                                              \
        true, WAIT_EVENT, by                                                                       \
    }
#define THREADS(...)                                                                               \
    (struct model)                                                                                 \
    {                                                                                              \
        ARRAY_SIZE(((struct model_task[]){__VA_ARGS__})),                                          \
            ARRAY_SIZE(((struct model_task[]){__VA_ARGS__})),                                      \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

UNIT_TEST(a_cycle_is_as_certain_as_its_weakest_wait)
{
    assert_findings(THREADS(RUNS, LOCK(2, 0), LOCK(1, 0), LOCK(1, 0)), "deadlock: 1 2 blocks 3. ");
    assert_findings(THREADS(RUNS, LOCK(2, 0), LOCK(1, BY_TIMEOUT)), "possible deadlock: 1 2. ");
    assert_findings(THREADS(RUNS, LOCK(2, 0), LOCK(1, BY_SIGNAL)), "possible deadlock: 1 2. ");
    assert_findings(THREADS(RUNS, LOCK(2, 0), LOCK(1, BY_OTHER_EVENT)), "");
}

UNIT_TEST(a_lock_that_anyone_may_unlock_is_certain_only_if_nobody_is_left)
{
    assert_findings(THREADS(RUNS, LOCK(1, BY_STRAY_UNLOCK)), "possible deadlock: 1. ");
    assert_findings(THREADS(EVENT(0), LOCK(1, BY_STRAY_UNLOCK)), "deadlock: 1. ");
    assert_findings(THREADS(RUNS, LOCK(EXITED, BY_STRAY_UNLOCK)), "possible abandoned_lock: 1. ");
    assert_findings(THREADS(RUNS, LOCK(EXITED, 0), LOCK(1, 0)), "abandoned_lock: 1 blocks 2. ");
}

UNIT_TEST(a_standstill_needs_every_thread_to_be_sealed_in)
{
    assert_findings(THREADS(EVENT(0), EVENT(0)), "deadlock: 0 1. ");
    for (unsigned by = BY_TIMEOUT; by <= BY_STRAY_OUTSIDER; by *= 2)
        if (by != BY_UNNAMED_TASK && by != BY_STRAY_UNLOCK)
            assert_findings(THREADS(EVENT(0), EVENT(by)), "");
    assert_findings(THREADS(EVENT(0), RUNS), "");
}

UNIT_TEST(a_holder_that_can_go_on_makes_a_queue)
{
    assert_findings(THREADS(RUNS, LOCK(0, 0)), "");
    assert_findings(THREADS(RUNS, LOCK(0, 0), LOCK(0, 0)), "possible pileup: 0 blocks 1 2. ");
    assert_findings(THREADS({.state = THREAD_UNINTERRUPTIBLE}, LOCK(0, 0)),
                    "suspended_holder: 0 1. ");
}

static int pick(unsigned *seed, int count)
{
    return rand_r(seed) % count;
}

/* No wait is sealed, so only the holders decide. */
static struct model random_model(unsigned seed)
{
    static const unsigned doubts[] = {BY_TIMEOUT, BY_OTHER_EVENT, BY_SIGNAL, BY_UNNAMED_TASK,
                                      BY_OUTSIDER};
    struct model model = {.count = 1 + pick(&seed, MOST_TASKS)};
    model.threads = 1 + pick(&seed, model.count);
    for (struct model_task *task = model.tasks; task < model.tasks + model.count; task++) {
        task->waits = pick(&seed, 8);
        task->class = pick(&seed, 3) ? WAIT_LOCK : WAIT_PEER;
        task->ended_by =
            BY_STRAY_OUTSIDER | (pick(&seed, 6) ? 0 : doubts[pick(&seed, ARRAY_SIZE(doubts))]);
        task->holder_count = task->class == WAIT_LOCK ? 1 : (size_t)pick(&seed, MOST_HOLDERS + 1);
        for (size_t i = 0; i < task->holder_count; i++)
            task->holders[i] = pick(&seed, 10) ? pick(&seed, model.count) : -1 - pick(&seed, 2);
    }
    return model;
}

static bool is_abandoned(const struct model_task *task)
{
    return task->class == WAIT_LOCK && task->holders[0] == EXITED;
}

/* Lets each task go on that can, until nothing changes. Returns the rest. */
static unsigned stuck_for_good(const struct model *model)
{
    unsigned stuck = (1U << model->count) - 1;
    for (int round = 0; round < model->count; round++) {
        for (int i = 0; i < model->count; i++) {
            const struct model_task *task = &model->tasks[i];
            bool goes_on = !task->waits || !task->holder_count || task->ended_by & BY_OTHER_EVENT;
            for (size_t k = 0; k < task->holder_count && !is_abandoned(task); k++)
                goes_on |= task->holders[k] < 0 || !(stuck >> task->holders[k] & 1);
            stuck &= ~((unsigned)goes_on << i);
        }
    }
    return stuck;
}

/* All that a stuck task waits for, directly or not. */
static unsigned awaited_by(const struct model *model, int first)
{
    unsigned reached = 0;
    for (int round = 0; round < model->count; round++)
        for (int i = 0; i < model->count; i++)
            for (size_t k = 0; k < model->tasks[i].holder_count; k++)
                if ((i == first || reached >> i & 1) && model->tasks[i].holders[k] >= 0)
                    reached |= 1U << model->tasks[i].holders[k];
    return reached;
}

static void check_finding(const struct model *model, const struct finding *finding)
{
    unsigned causes = set_of(finding->tasks, finding->task_count), sure = 0;
    unsigned blocked = set_of(finding->blocked, finding->blocked_count);
    bool is_cycle = finding->kind == FINDING_DEADLOCK;
    for (int i = 0; i < model->count; i++) {
        sure |= (unsigned)(model->tasks[i].ended_by == BY_STRAY_OUTSIDER) << i;
        if (causes >> i & 1)
            assert_true(is_cycle ? awaited_by(model, i) == causes : is_abandoned(&model->tasks[i]));
        if (blocked >> i & 1)
            assert_true(awaited_by(model, i) & causes);
    }
    assert_int_equal(finding->certain, is_cycle ? !(causes & ~sure) : (causes & sure) != 0);
}

UNIT_TEST(each_task_that_is_stuck_for_good_is_in_one_finding_and_no_other_is)
{
    size_t seen[FINDING_UNKNOWN][2] = {0};
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct model model = random_model(seed);
        struct report report = {0};
        AUTO_OWNER(struct findings, list) findings = {0};
        derive(&model, &report, &findings);
        unsigned accused = 0;
        VECTOR_EACH (finding, &findings.list) {
            seen[finding->kind][finding->certain]++;
            if (finding->kind == FINDING_PILEUP)
                continue;
            check_finding(&model, finding);
            unsigned all = set_of(finding->tasks, finding->task_count) |
                           set_of(finding->blocked, finding->blocked_count);
            assert_int_equal(all & accused, 0);
            accused |= all;
        }
        if (accused != stuck_for_good(&model))
            fail_msg("seed %u: %#x are accused, not %#x", seed, accused, stuck_for_good(&model));
        report_free(&report);
    }
    for (int certain = 0; certain <= 1; certain++)
        assert_true(seen[FINDING_DEADLOCK][certain] > 100 &&
                    seen[FINDING_ABANDONED_LOCK][certain] > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cycle_is_as_certain_as_its_weakest_wait),
        cmocka_unit_test(a_lock_that_anyone_may_unlock_is_certain_only_if_nobody_is_left),
        cmocka_unit_test(a_standstill_needs_every_thread_to_be_sealed_in),
        cmocka_unit_test(a_holder_that_can_go_on_makes_a_queue),
        cmocka_unit_test(each_task_that_is_stuck_for_good_is_in_one_finding_and_no_other_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
