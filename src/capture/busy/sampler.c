#include "capture/busy/sampler.h"

#include "target/kernel_bugs.h"

#include <errno.h>
#include <poll.h>

/* A record's size has 16 bits, and the registers go in it too. */
#define STACK_SIZE (63 * KIB)
#define RING_SIZE (64 * KIB)

bool sampler_open(struct perf_event *sampler, const struct arch *arch, pid_t tid)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = PERF_PERIOD,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = arch->sampled_register_mask,
        .sample_stack_user = STACK_SIZE,
        .exclude_kernel = kernel_has_bug(BUG_SAMPLE_DURING_EXIT),
    };
    if (perf_event_open(sampler, attributes, tid, RING_SIZE))
        return true;
    // At kernel.perf_event_paranoid 2, an ordinary user may sample only the program's own code.
    attributes.exclude_kernel = true;
    return (errno == EACCES || errno == EPERM) &&
           perf_event_open(sampler, attributes, tid, RING_SIZE);
}

void sampler_await(struct perf_event *sampler, int64_t deadline)
{
    perf_event_switch(sampler, true);
    for (int64_t left; (left = deadline - clock_now()) > 0;) {
        struct timespec timeout = to_timespec(left);
        if (ppoll(&(struct pollfd){sampler->fd, POLLIN}, 1, &timeout, NULL) >= 0 || errno != EINTR)
            return;
    }
}

/* The words are: header, ABI, registers, room for the stack, stack, its true size. */
static bool decode_sample(const struct arch *arch, const uint64_t *word, struct sample *sample)
{
    struct perf_event_header header;
    memcpy(&header, word++, sizeof(header));
    if (*word++ != (arch->word_size == 8 ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32))
        return false;

    *sample = (struct sample){.in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) !=
                                           PERF_RECORD_MISC_USER};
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
    // The kernel copies none of the stack if it would have to wait for a page.
    return sample->stack.size;
}

bool sampler_take(struct perf_event *sampler, const struct arch *arch, struct sample *sample)
{
    static uint64_t record[RING_SIZE / sizeof(uint64_t)];
    perf_event_switch(sampler, false);
    return perf_event_take(sampler, PERF_RECORD_SAMPLE, record, sizeof(record)) &&
           decode_sample(arch, record, sample);
}

/* The thread runs on, and so its sample can be named only from maps that it has not changed. */
static bool sample_with_known_code(struct tracer *tracer, pid_t tid, int64_t deadline,
                                   struct sample *sample)
{
    struct perf_event sampler = {0}, loads = {0};
    struct perf_event_attr mappings = {
        .config = PERF_COUNT_SW_DUMMY, .mmap = true, .exclude_kernel = true};
    struct perf_event_header record;
    bool has_sample = perf_event_open(&loads, mappings, tid, 0) &&
                      sampler_open(&sampler, tracer->target->arch, tid);
    if (has_sample) {
        perf_event_switch(&loads, true);
        live_maps_check_code(&tracer->maps);
        sampler_await(&sampler, deadline);
        has_sample = !perf_event_take(&loads, PERF_RECORD_MMAP, &record, sizeof(record)) &&
                     sampler_take(&sampler, tracer->target->arch, sample);
    }
    perf_event_close(&sampler);
    perf_event_close(&loads);
    return has_sample;
}

bool read_by_sample(struct tracer *tracer, struct tracee *tracee, int64_t deadline)
{
    struct thread *thread = tracee->thread;
    struct sample sample;
    if (!sample_with_known_code(tracer, thread->tid, deadline, &sample))
        return false;
    thread->registers = sample.registers;
    thread->capture = CAPTURE_SAMPLED;
    recover_thread_pointer(&tracer->stacks, thread);
    keep_sampled_stack(&tracer->stacks, thread, sample.stack);
    tracee->code_epoch = tracer->maps.code_epoch;
    tracee->role = ROLE_DONE;
    return true;
}
