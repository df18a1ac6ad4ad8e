#include "cli/watch/heartbeat.h"

#include "base/clock.h"

#define LOOKS_PER_PERIOD 10

static bool same_time(struct timespec left, struct timespec right)
{
    return left.tv_sec == right.tv_sec && left.tv_nsec == right.tv_nsec;
}

void heartbeat_start(struct heartbeat *heartbeat, int64_t process_start)
{
    heartbeat->last_beat = clock_now();
    int64_t now = clock_read(CLOCK_REALTIME);
    if (stat(heartbeat->path, &heartbeat->seen) < 0)
        return;
    struct timespec changed = heartbeat->seen.st_mtim;
    if (changed.tv_sec > now / SECOND)
        return;
    int64_t beat = MAX(MAX(changed.tv_sec, 0) * SECOND + changed.tv_nsec, process_start);
    heartbeat->last_beat -= MAX(now - beat, 0);
}

/* A beat is any change, timed by our own clock: the file's may be another machine's, or jump. */
bool heartbeat_has_stalled(struct heartbeat *heartbeat)
{
    int64_t before_look = clock_now();
    const struct stat *seen = &heartbeat->seen;
    struct stat status;
    if (stat(heartbeat->path, &status) == 0 &&
        (!same_time(status.st_mtim, seen->st_mtim) || status.st_size != seen->st_size ||
         status.st_ino != seen->st_ino)) {
        heartbeat->seen = status;
        heartbeat->last_beat = clock_now();
        heartbeat->stalled = false;
    }
    if (heartbeat->stalled || before_look - heartbeat->last_beat < heartbeat->stale_after)
        return false;
    heartbeat->stalled = true;
    return true;
}

int64_t heartbeat_next_look(const struct heartbeat *heartbeat)
{
    return clock_now() + MAX(MILLISECOND, MIN(heartbeat->stale_after / LOOKS_PER_PERIOD, SECOND));
}
