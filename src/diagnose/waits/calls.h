/* From a system call and its arguments to a wait in words. */
#pragma once

#include "diagnose/waits/process_dump.h"

/* Gives the waiter a wait, and that its holders, or the needs that will find them. */
void describe_call(struct process_dump *dump, struct waiter *waiter);
