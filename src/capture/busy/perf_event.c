#include "capture/busy/perf_event.h"

#include "base/syscall_filter.h"
#include "base/thread.h"
#include "target/kernel_bugs.h"

#include <linux/close_range.h>
#include <semaphore.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

static int open_event(struct perf_event_attr attributes, pid_t tid)
{
    attributes.size = sizeof(attributes);
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.disabled = true;
    attributes.wakeup_events = 1;
    return (int)TEMP_FAILURE_RETRY(
        optional_syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

bool perf_is_allowed(pid_t tid)
{
    struct perf_event_attr idle = {.config = PERF_COUNT_SW_CPU_CLOCK, .exclude_kernel = true};
    AUTO_CLOSE int event =
        kernel_has_bug(BUG_PERF_TIMER_OUTLIVES_EVENT) ? -1 : open_event(idle, tid);
    return event >= 0;
}

/* A thread that starts or ends can hold locks, such as a sanitizer's, that the tracer would
 * inherit. So this one is awaited, and stays. */
static struct {
    pid_t process;
    sem_t started, wanted;
} warmer;

static void *open_and_close(void *unused)
{
    // Each growth of a descriptor table that threads share waits milliseconds for RCU.
    optional_syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE);
    sem_post(&warmer.started);
    while (TEMP_FAILURE_RETRY(sem_wait(&warmer.wanted)) == 0)
        perf_is_allowed(0);
    return unused;
}

void perf_warm_up(void)
{
    if (warmer.process != getpid()) {
        pthread_t thread;
        sem_init(&warmer.started, 0, 0);
        sem_init(&warmer.wanted, 0, 0);
        if (!thread_start(&thread, NULL, open_and_close, NULL))
            return;
        pthread_detach(thread);
        TEMP_FAILURE_RETRY(sem_wait(&warmer.started));
        warmer.process = getpid();
    }
    sem_post(&warmer.wanted);
}

bool perf_event_open(struct perf_event *event, struct perf_event_attr attributes, pid_t tid,
                     size_t ring_size)
{
    size_t page = (size_t)getpagesize();
    ring_size = MAX(ring_size, page);
    AUTO_CLOSE int fd = open_event(attributes, tid);
    void *ring = fd < 0 ? MAP_FAILED
                        : mmap(NULL, page + ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring != MAP_FAILED)
        *event = (struct perf_event){ring, ring_size, take_fd(&fd)};
    return ring != MAP_FAILED;
}

void perf_event_close(struct perf_event *event)
{
    if (!event->ring)
        return;
    munmap(event->ring, (size_t)getpagesize() + event->ring_size);
    close(event->fd);
    *event = (struct perf_event){0};
}

/*
 * Never with PERF_EVENT_IOC_REFRESH: on Linux 6.16.12 and early 6.17, its limit makes the timer's
 * handler wait for itself, and the machine hangs.
 */
void perf_event_switch(const struct perf_event *event, bool on)
{
    if (event->ring)
        ioctl(event->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static void copy_from_ring(const struct perf_event *event, uint64_t position, void *into,
                           size_t size)
{
    const uint8_t *data = (const uint8_t *)event->ring + getpagesize();
    size_t at = position % event->ring_size, before_end = MIN(size, event->ring_size - at);
    memcpy(into, data + at, before_end);
    memcpy((uint8_t *)into + before_end, data, size - before_end);
}

bool perf_event_take(struct perf_event *event, uint32_t type, void *record, size_t size)
{
    uint64_t head = __atomic_load_n(&event->ring->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = event->ring->data_tail;
    bool found = false;
    for (struct perf_event_header header; tail < head && !found; tail += header.size) {
        copy_from_ring(event, tail, &header, sizeof(header));
        found = header.type == type;
        if (found)
            copy_from_ring(event, tail, record, MIN(size, header.size));
    }
    __atomic_store_n(&event->ring->data_tail, tail, __ATOMIC_RELEASE);
    return found;
}
