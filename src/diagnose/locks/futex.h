/* Waits on a futex: which kind of lock it is part of, and who holds that. */
#pragma once

#include "diagnose/waits/scene.h"

/* False if the operation is not a wait. */
bool describe_futex(struct scene *scene, struct waiter *waiter);
/* Where an older glibc waits for a mutex that the kernel has refused it. False for any other. */
bool describe_pause_in_mutex(struct scene *scene, struct waiter *waiter);
