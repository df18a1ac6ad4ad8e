/* How much of the machine is free. */
#pragma once

/* Of those that we may use, at this instant, and not counting ours. Negative if tasks queue for
 * one. */
int count_idle_cpus(void);
