#include "base/cpus.h"

#include "base/file.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

int count_idle_cpus(void)
{
    char load[128] = "";
    int running;
    cpu_set_t cpus;
    file_read_short(AT_FDCWD, "/proc/loadavg", load, sizeof(load));
    return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 &&
                   sscanf(load, "%*s %*s %*s %d", &running) == 1
               ? CPU_COUNT(&cpus) - running
               : -1;
}
