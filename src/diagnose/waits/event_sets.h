/* Waits for any of many descriptors, summed up by what is at their other ends. */
#pragma once

#include "diagnose/waits/process_dump.h"

#include <poll.h>

/* Each adds the summary to `arguments`, and gives the waiter the needs that name its peers. */
void describe_many(struct process_dump *dump, struct waiter *waiter, const struct pollfd *polled,
                   size_t count, struct text *arguments);
void describe_epoll(struct process_dump *dump, struct waiter *waiter, struct text *arguments);

/* Sets the description. */
void describe_io_uring(struct process_dump *dump, struct waiter *waiter);
