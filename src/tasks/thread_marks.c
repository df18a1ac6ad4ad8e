#include "tasks/thread_marks.h"

#include "base/text.h"

/* The record's own mark, else the first free one, else THREAD_MARKS. */
static size_t place_of(const struct thread *thread, const struct found_task *found)
{
    size_t i = 0;
    while (i < THREAD_MARKS && thread->marks[i].runtime &&
           !(thread->marks[i].key == found->key &&
             same_string(thread->marks[i].runtime, found->task.runtime)))
        i++;
    return i;
}

void thread_mark(struct thread *thread, const struct found_task *found)
{
    size_t place = place_of(thread, found);
    if (place < THREAD_MARKS)
        thread->marks[place] = (struct thread_mark){found->task.runtime, found->key,
                                                    found->fingerprint, found->holders_fingerprint};
}

enum mark_fit thread_mark_fit(const struct thread *thread, const struct found_task *found)
{
    size_t place = place_of(thread, found);
    if (place == THREAD_MARKS)
        return thread->consistent ? FIT_WHOLE : FIT_NO_MARK;
    const struct thread_mark *mark = &thread->marks[place];
    if (!mark->runtime)
        return FIT_NO_MARK;
    if (mark->fingerprint != found->fingerprint)
        return FIT_OVERWRITTEN;
    return mark->holders == found->holders_fingerprint ? FIT_WHOLE : FIT_OTHER_HOLDERS;
}
