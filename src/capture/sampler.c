#include "capture/sampler.h"

#include "base/clock.h"
#include "base/syscall_filter.h"
#include "base/thread.h"
#include "target/kernel_bugs.h"

#include <errno.h>
#include <linux/close_range.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define PERIOD (50 * MICROSECOND)
/* A record's size has 16 bits, and the registers go in it too. */
#define STACK_SIZE (63 * KIB)

struct mapping_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t device_major, device_minor;
    uint64_t inode, inode_generation;
    uint32_t protection, flags;
};

static int open_event(struct perf_event_attr attributes, pid_t tid)
{
    attributes.size = sizeof(attributes);
    attributes.type = PERF_TYPE_SOFTWARE;
    return (int)TEMP_FAILURE_RETRY(
        optional_syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

static int open_timer(const struct arch *arch, pid_t tid)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = PERIOD,
        .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = arch->sampled_register_mask,
        .sample_stack_user = STACK_SIZE,
        .disabled = true,
        .exclude_kernel = kernel_has_bug(BUG_SAMPLE_DURING_EXIT),
    };
    if (kernel_has_bug(BUG_PERF_TIMER_OUTLIVES_EVENT))
        return -1;
    int timer = open_event(attributes, tid);
    // At kernel.perf_event_paranoid 2, an ordinary user may sample only the program's own code.
    attributes.exclude_kernel = true;
    return timer < 0 && (errno == EACCES || errno == EPERM) ? open_event(attributes, tid) : timer;
}

static size_t mapped_size(void)
{
    return (size_t)getpagesize() + SAMPLER_RING_SIZE;
}

bool sampler_open(struct sampler *sampler, const struct arch *arch, pid_t tid)
{
    // The timer is off between samples, and an event that is off reports no mappings.
    struct perf_event_attr mappings = {
        .config = PERF_COUNT_SW_DUMMY, .mmap = true, .mmap2 = true, .exclude_kernel = true};
    AUTO_CLOSE int timer = open_timer(arch, tid);
    if (timer < 0)
        return false;
    void *ring = mmap(NULL, mapped_size(), PROT_READ | PROT_WRITE, MAP_SHARED, timer, 0);
    if (ring == MAP_FAILED)
        return false;
    int code_watch = open_event(mappings, tid);
    if (code_watch >= 0)
        ioctl(code_watch, PERF_EVENT_IOC_SET_OUTPUT, timer);
    *sampler = (struct sampler){ring, arch, take_fd(&timer), code_watch};
    return true;
}

void sampler_close(struct sampler *sampler)
{
    if (!sampler->ring)
        return;
    cleanup_close(&sampler->code_watch);
    munmap(sampler->ring, mapped_size());
    close(sampler->timer);
    *sampler = (struct sampler){0};
}

/*
 * Never with PERF_EVENT_IOC_REFRESH: on Linux 6.16.12 and early 6.17, its limit makes the timer's
 * handler wait for itself, and the machine hangs.
 */
void sampler_arm(struct sampler *sampler)
{
    if (sampler->is_armed)
        return;
    ioctl(sampler->timer, PERF_EVENT_IOC_RESET, 0);
    ioctl(sampler->timer, PERF_EVENT_IOC_ENABLE, 0);
    sampler->is_armed = true;
}

static void disarm(struct sampler *sampler)
{
    ioctl(sampler->timer, PERF_EVENT_IOC_DISABLE, 0);
    sampler->is_armed = false;
    sampler->surplus_end = __atomic_load_n(&sampler->ring->data_head, __ATOMIC_ACQUIRE);
}

static void copy_from_ring(const struct sampler *sampler, uint64_t position, void *into,
                           size_t size)
{
    const uint8_t *data = (const uint8_t *)sampler->ring + getpagesize();
    size_t at = position % SAMPLER_RING_SIZE, before_end = MIN(size, SAMPLER_RING_SIZE - at);
    memcpy(into, data + at, before_end);
    memcpy((uint8_t *)into + before_end, data, size - before_end);
}

/* The words are: header, CPU time, ABI, registers, room for the stack, stack, its true size. */
static bool decode_sample(const struct sampler *sampler, const uint64_t *word,
                          struct sample *sample)
{
    const struct arch *arch = sampler->arch;
    struct perf_event_header header;
    memcpy(&header, word++, sizeof(header));
    uint64_t waited = *word++;
    if (*word++ != (arch->word_size == 8 ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32))
        return false;

    *sample = (struct sample){
        .in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER,
        // The count runs ahead of the timer by the time that its interrupts take.
        .ticks_missed = (unsigned)MIN(MAX(waited / PERIOD, 2) - 2, UINT16_MAX),
    };
    for (int i = 0; i < __builtin_popcountll(arch->sampled_register_mask); i++, word++) {
        unsigned number = arch->sampled_registers ? arch->sampled_registers[i] : (unsigned)i;
        if (number == arch->pc)
            sample->registers.pc = *word;
        else
            register_set(&sample->registers, number, *word);
    }
    uint64_t room = *word++;
    sample->stack = (struct span){sample->registers.value[arch->sp],
                                  room ? word[room / sizeof(*word)] : 0, (const uint8_t *)word};
    return true;
}

/* A JIT compiler's code is in anonymous or shared memory. */
static void add_if_file_code(const struct sampler *sampler, uint64_t position,
                             struct code_list *mapped)
{
    struct mapping_record record;
    copy_from_ring(sampler, position, &record, sizeof(record));
    if (record.inode && !(record.flags & MAP_SHARED))
        code_list_add(mapped, (struct file_code){record.start, record.start + record.size,
                                                 record.offset, record.inode});
}

bool sampler_poll(struct sampler *sampler, struct sample *sample, struct code_list *mapped)
{
    static uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
    bool has_sample = false;
    uint64_t head = __atomic_load_n(&sampler->ring->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = sampler->ring->data_tail;
    for (struct perf_event_header header; tail < head && !has_sample; tail += header.size) {
        copy_from_ring(sampler, tail, &header, sizeof(header));
        if (header.type == PERF_RECORD_SAMPLE && tail >= sampler->surplus_end) {
            disarm(sampler);
            copy_from_ring(sampler, tail, record, header.size);
            has_sample = decode_sample(sampler, record, sample);
        }
        if (header.type == PERF_RECORD_MMAP2)
            add_if_file_code(sampler, tail, mapped);
    }
    __atomic_store_n(&sampler->ring->data_tail, tail, __ATOMIC_RELEASE);
    return has_sample;
}

static void *open_and_close(void *unused)
{
    // Each growth of a descriptor table that threads share waits milliseconds for RCU.
    optional_syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE);
    struct perf_event_attr nothing = {.config = PERF_COUNT_SW_DUMMY, .exclude_kernel = true};
    AUTO_CLOSE int event = open_event(nothing, 0);
    return unused;
}

void sampler_warm_up(void)
{
    pthread_t thread;
    if (thread_start(&thread, NULL, open_and_close, NULL))
        pthread_detach(thread);
}
