#include "target/kernel_bugs.h"

#include "base/text.h"

#include <stdio.h>
#include <sys/utsname.h>

#define VERSION(major, minor, patch) ((major) << 24 | (minor) << 16 | (patch))

static const struct {
    enum kernel_bug bug;
    const char *machine; /* or NULL for any */
    unsigned first, fixed;
} affected[] = {
    // It came with 6.17.8, but Ubuntu calls every 6.17 "6.17.0".
    {BUG_PERF_TIMER_OUTLIVES_EVENT, NULL, VERSION(6, 17, 0), VERSION(6, 18, 6)},
    {BUG_CPU_TIMERS_IN_TICK, NULL, 0, VERSION(5, 10, 0)},
    {BUG_CPU_TIMERS_IN_TICK, "aarch64", 0, VERSION(5, 17, 0)},
    // Only there is it known to crash.
    {BUG_SAMPLE_DURING_EXIT, "aarch64", 0, VERSION(5, 4, 295)},
    {BUG_SAMPLE_DURING_EXIT, "aarch64", VERSION(5, 5, 0), VERSION(5, 10, 239)},
    {BUG_SAMPLE_DURING_EXIT, "aarch64", VERSION(5, 11, 0), VERSION(5, 15, 186)},
    {BUG_SAMPLE_DURING_EXIT, "aarch64", VERSION(5, 16, 0), VERSION(6, 1, 142)},
    {BUG_SAMPLE_DURING_EXIT, "aarch64", VERSION(6, 2, 0), VERSION(6, 6, 95)},
    {BUG_SAMPLE_DURING_EXIT, "aarch64", VERSION(6, 7, 0), VERSION(6, 12, 35)},
    {BUG_SAMPLE_DURING_EXIT, "aarch64", VERSION(6, 13, 0), VERSION(6, 15, 4)},
};

bool release_has_bug(const char *release, const char *machine, enum kernel_bug bug)
{
    unsigned major = 0, minor = 0, patch = 0;
    sscanf(release, "%u.%u.%u", &major, &minor, &patch);
    unsigned version = VERSION(major, minor, patch);
    for (size_t i = 0; i < ARRAY_SIZE(affected); i++)
        if (affected[i].bug == bug && version >= affected[i].first && version < affected[i].fixed &&
            (!affected[i].machine || same_string(affected[i].machine, machine)))
            return true;
    return false;
}

bool kernel_has_bug(enum kernel_bug bug)
{
    struct utsname system = {0};
    uname(&system);
    if (bug == BUG_LATE_OVERFLOW_SIGNAL)
        return strstr(system.version, "PREEMPT_RT");
    // Debian up to 12 calls 6.1.176 "6.1.0-50", and has the true number here.
    const char *debian = strstr(system.version, " Debian ");
    return release_has_bug(debian ? debian + strlen(" Debian ") : system.release, system.machine,
                           bug);
}
