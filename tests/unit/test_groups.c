#include "report/group/groups.h"
#include "unit.h"

#define ROUNDS 1000
#define MOST_TASKS 40
#define FIRST_TID 100

static struct wait waits[] = {{.kind = "mutex"}, {.kind = "pipe"}};

static struct report_process random_process(unsigned seed)
{
    struct report_process process = {0};
    int threads = 1 + rand_r(&seed) % MOST_TASKS, fibers = rand_r(&seed) % MOST_TASKS;
    vector_reserve(&process.threads, MOST_TASKS);
    vector_reserve(&process.fibers, MOST_TASKS);
    for (int i = 0; i < threads; i++)
        vector_push(&process.threads, (struct report_thread){
                                          .tid = FIRST_TID + i,
                                          .state = rand_r(&seed) % 2,
                                          .stack = rand_r(&seed) % 3,
                                          .own_stack = NO_STACK,
                                          .fiber = NO_FIBER,
                                          .wait = &waits[rand_r(&seed) % 2],
                                      });
    for (int i = 0; i < fibers; i++) {
        struct report_thread *thread = &process.threads.items[rand_r(&seed) % MIN(threads, 3)];
        struct task fiber = {.stack = rand_r(&seed) % 3, .state = FIBER_PARKED};
        fiber.tid = rand_r(&seed) % 2 ? thread->tid : 0;
        if (fiber.tid && thread->fiber == NO_FIBER && rand_r(&seed) % 4 == 0)
            thread->fiber = i;
        vector_push(&process.fibers, fiber);
    }
    return process;
}

static void assert_each_task_once(const struct report_process *process,
                                  const struct task_groups *groups)
{
    int threads[MOST_TASKS] = {0}, fibers[MOST_TASKS] = {0};
    VECTOR_EACH (group, &groups->list)
        VECTOR_EACH (member, &group->members)
            (group->of_fibers ? fibers : threads)[*member]++;
    VECTOR_EACH (thread, &process->threads)
        if (thread->fiber != NO_FIBER)
            fibers[thread->fiber]++;
    for (size_t i = 0; i < MOST_TASKS; i++) {
        assert_int_equal(threads[i], i < process->threads.count);
        assert_int_equal(fibers[i], i < process->fibers.count);
    }
}

static bool same_entry(const struct report_process *process, bool of_fibers, size_t i, size_t j)
{
    if (of_fibers) {
        const struct task *fibers = process->fibers.items;
        return fibers[i].stack == fibers[j].stack && fibers[i].tid == fibers[j].tid;
    }
    const struct report_thread *left = &process->threads.items[i];
    const struct report_thread *right = &process->threads.items[j];
    return left->stack == right->stack && left->state == right->state && left->wait == right->wait;
}

/* The first three threads may have fibers, which can keep them apart. */
static bool must_merge(const struct task_group *group)
{
    return group->of_fibers || group->members.items[0] >= 3;
}

UNIT_TEST(tasks_share_an_entry_exactly_when_they_are_alike)
{
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        struct report_process process = random_process(seed);
        struct task_groups groups = {0};
        group_tasks(&process, true, &groups);
        assert_each_task_once(&process, &groups);
        VECTOR_EACH (group, &groups.list) {
            size_t first = group->members.items[0];
            VECTOR_EACH (member, &group->members)
                assert_true(same_entry(&process, group->of_fibers, first, *member));
            for (const struct task_group *other = groups.list.items; other < group; other++)
                if (other->of_fibers == group->of_fibers && must_merge(other) && must_merge(group))
                    assert_false(
                        same_entry(&process, group->of_fibers, first, other->members.items[0]));
        }
        task_groups_free(&groups);
        report_process_free(&process);
    }
}

static void assert_order(const struct report_process *process, const struct task_groups *groups)
{
    size_t thread_group_size = 0, free_group_size = 0;
    pid_t last_tid = 0;
    VECTOR_EACH (group, &groups->list) {
        size_t first = group->members.items[0];
        if (!group->of_fibers) {
            assert_int_equal(free_group_size, 0);
            assert_true(group->members.count >= thread_group_size);
            thread_group_size = group->members.count;
            last_tid = process->threads.items[first].tid;
        } else if (group->bound) {
            assert_int_equal(thread_group_size, 1);
            assert_int_equal(process->fibers.items[first].tid, last_tid);
        } else {
            assert_int_equal(process->fibers.items[first].tid, 0);
            assert_true(group->members.count >= free_group_size);
            free_group_size = group->members.count;
        }
    }
}

UNIT_TEST(rare_comes_first_and_bound_fibers_follow_their_thread)
{
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        struct report_process process = random_process(seed);
        struct task_groups groups = {0};
        bool merge = seed % 2;
        group_tasks(&process, merge, &groups);
        assert_each_task_once(&process, &groups);
        assert_order(&process, &groups);
        VECTOR_EACH (group, &groups.list)
            assert_true(merge || group->members.count == 1);
        task_groups_free(&groups);
        report_process_free(&process);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_share_an_entry_exactly_when_they_are_alike),
        cmocka_unit_test(rare_comes_first_and_bound_fibers_follow_their_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
