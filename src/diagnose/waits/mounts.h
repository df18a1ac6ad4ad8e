/* Waits for a file system. Nothing here asks that file system anything. */
#pragma once

#include "diagnose/waits/process_dump.h"

/* A call with a path among its arguments. */
void describe_path(struct process_dump *dump, struct waiter *waiter);
/* Adds to the description of a call on this file, if its file system is what holds it up. */
void describe_file_system(struct process_dump *dump, struct waiter *waiter, const char *path);
