/* A thread that works for a goroutine may be on a system stack, from which nothing leads back. */
#pragma once

#include "runtimes/go/code.h"
#include "runtimes/go/goroutine.h"

/* Makes the thread's frames lead to the goroutine's base. False if it is not working for it. */
bool go_join_thread(const struct go_code *code, const struct go_layout *layout,
                    const struct goroutine *goroutine, struct trace *trace);
