/*
 * Keeps a perf event open. The kernel rewrites its own code when the first is opened and the last
 * is closed, which qemu's emulation of two CPUs does not always survive.
 */
#include "target.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

int main(void)
{
    for (int config = PERF_COUNT_SW_CPU_CLOCK; config <= PERF_COUNT_SW_DUMMY;
         config += PERF_COUNT_SW_DUMMY) {
        struct perf_event_attr attributes = {PERF_TYPE_SOFTWARE, sizeof(attributes),
                                             (unsigned)config, .disabled = 1};
        CHECK(syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0) >= 0);
    }
    if (fork() == 0)
        pause();
    return 0;
}
