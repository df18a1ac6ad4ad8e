/* Waits that go through a file descriptor. Each function sets the wait's kind and description. */
#pragma once

#include "diagnose/waits/scene.h"

/* A call whose first argument is a descriptor. */
void describe_transfer(struct scene *scene, struct waiter *waiter);
/* These two add the descriptors to `arguments`. */
void describe_poll(struct scene *scene, struct waiter *waiter, struct text *arguments);
void describe_select(struct scene *scene, struct waiter *waiter, struct text *arguments);

/* These leave the wait alone if the call asks for no lock. */
void describe_flock(struct scene *scene, struct waiter *waiter);
void describe_fcntl(struct scene *scene, struct waiter *waiter);
