/* Waits on System V semaphores and message queues. */
#pragma once

#include "diagnose/waits/scene.h"

void describe_semaphores(struct scene *scene, struct waiter *waiter);
void describe_message_queue(struct scene *scene, struct waiter *waiter);
