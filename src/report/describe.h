/* Parts of a report in words, for every format. The text is not yet escaped. */
#pragma once

#include "base/text.h"
#include "report/report.h"

/* Completes "the stack ends early: ...". */
const char *stack_end_reason(enum stack_end end);
/* What goes between "the stack" and that reason, such as "ends early". */
const char *stack_end_verb(enum stack_end end, bool is_plural);

/* Views for people hide dispatch frames, but the innermost frame is where the task is. */
static inline bool frame_is_hidden(const struct report_stack *stack,
                                   const struct report_frame *frame)
{
    return frame->plumbing && frame != stack->frames.items;
}

/* Without its directories; NULL for NO_MODULE. */
const char *module_name(const struct report_process *process, int module);
/* The function, or else module+0xoffset, or else the address. */
void describe_function(struct text *text, const struct report_process *process,
                       const struct report_frame *frame);
/* file:line without the directories, or nothing if the file is NULL. */
void describe_line(struct text *text, const char *file, unsigned line);
/* The frame's managed library, module file name or origin; or "". */
const char *frame_home(const struct report_process *process, const struct report_frame *frame);
/* The description with the holders: "waiting for mutex index_lock, held by 4244". */
void describe_wait(struct text *text, const struct report_process *process,
                   const struct wait *wait);
/* "1 thread", "1,000 threads". */
void describe_count(struct text *text, uint64_t count, const char *singular, const char *plural);
/* "66 threads", or after a filter "2 of 66 threads". */
void describe_shown(struct text *text, size_t shown, size_t filtered_out, const char *noun);
/* "server (pid 4242) on web-3". */
void describe_process(struct text *text, const struct report_process *process);
/* "2026-12-25 11:15:35 UTC", or for 0 "an unknown time". */
void describe_time(struct text *text, int64_t time);
/* The state's name, and what follows from it where the thread has no wait to say so. */
const char *thread_state_words(const struct report_thread *thread);
/* ", for 3 h 12 min", or nothing if that is under a second. */
void describe_sleep(struct text *text, int64_t asleep);
/* Its arguments, cut short after about so many bytes. */
void describe_command(struct text *text, const struct report_process *process, size_t limit);
/* "stopped by SIGTTOU, as a background job of /dev/pts/3". */
void describe_stop(struct text *text, const struct report_process *process);
/* "parse (parser.c:7)", with a long name made short. */
void describe_place(struct text *text, struct source_place place);
/* "fd=3, size=16". Takes them, and those of newer frames, off the front of `rest`. */
void describe_arguments(struct text *text, struct arguments *rest, uint64_t frame);
/* "4244", "fiber 7" or "process 4250 (cat)", as a task of the process `pid` would put it. */
void holder_describe(struct text *text, const struct holder *holder,
                     const struct report_process *process);
/* Adds what follows the description, such as ", held by 4244"; or nothing. */
void wait_describe_holders(struct text *text, const struct wait *wait,
                           const struct report_process *process);
/* The word for all its fibers: "goroutine", say, or "fiber" where they are of several kinds. */
const char *process_fiber_noun(const struct report_process *process);
/* "3 goroutines", for any noun that takes an "s". */
void describe_fibers(struct text *text, uint64_t count, const char *noun);
/* "goroutine 7". */
void describe_fiber_id(struct text *text, const struct task *fiber, bool starts_sentence);
/* The last two parts of a named frame's function, as in "HikariDataSource.getConnection". */
void describe_library_call(struct text *text, const struct report_frame *call);
/* "96 MiB". */
void describe_size(struct text *text, uint64_t bytes);
/* "its heap holds 92 MiB of 96 MiB". */
void describe_heap(struct text *text, const struct heap_use *heap);
/* "handle (Shop.java:7) → Pool.borrow", or nothing. The call is left out if the wait names it. */
void describe_own_place(struct text *text, const struct report_stack *stack,
                        const struct wait *wait);
/* What a server's process says of itself in place of its command line. False if it does not. */
bool describe_title(struct text *text, const struct report_process *process);
