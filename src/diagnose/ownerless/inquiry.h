/* What the files of this folder share while they judge one process after another. */
#pragma once

#include "diagnose/findings/list.h"
#include "report/task_view.h"

struct inquiry {
    struct report *report;
    struct findings *findings;
    struct key_map accused; /* by task_key: the traits of the findings that a task is in */
    int index;
    struct report_process *process;
    struct key_map places; /* of its tasks among its threads, and after them its fibers */
};

void inquiry_turn_to(struct inquiry *inquiry, int index);
void inquiry_free(struct inquiry *inquiry);

static inline size_t inquiry_task_count(const struct inquiry *inquiry)
{
    return inquiry->process->threads.count + inquiry->process->fibers.count;
}

/* Of the process at hand. False if it has no such task. */
bool inquiry_find(const struct inquiry *inquiry, struct task_id id, struct task_view *view);
struct task_ref inquiry_ref(const struct inquiry *inquiry, const struct task_view *view);

void inquiry_note_accused(struct inquiry *inquiry, const struct finding *finding);
/* Whether the task is in a finding that has any of these traits. */
bool inquiry_has_accused(const struct inquiry *inquiry, const struct task_view *view,
                         unsigned traits);
void inquiry_add(struct inquiry *inquiry, struct finding finding);

/* Whether the process may have work to do: it listens, or some task runs or is due to wake. */
bool inquiry_is_serving(const struct inquiry *inquiry);
