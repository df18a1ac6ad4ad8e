/* Waits on System V semaphores and message queues. */
#pragma once

#include "diagnose/waits/process_dump.h"

void describe_semaphores(struct process_dump *dump, struct waiter *waiter);
void describe_message_queue(struct process_dump *dump, struct waiter *waiter);
