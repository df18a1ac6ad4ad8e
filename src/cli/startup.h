/* What a process inherits may be anything. This makes it what stackdump relies on. */
#pragma once

/*
 * Descriptors 0 to 2 are taken, the limit on descriptors is as high as it may be, children can be
 * waited for, and a failed write is an error instead of a signal.
 */
void startup_prepare(void);

/* Puts back what was inherited, in a child that is about to call exec. */
void startup_restore(void);
/*
 * Returns in a worker (base/guard.h), and again in each that replaces it. This process ends as the
 * last one does. Call it before an untrusted file is read, and print no report until that is done.
 */
void continue_in_worker(void);
