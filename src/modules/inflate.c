#include "modules/inflate.h"

#include "base/alloc.h"
#include "base/cpus.h"
#include "base/guard.h"
#include "base/thread.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <sched.h>
#include <zstd.h>

#define MAX_RATIO 100
#define ALWAYS_ALLOWED (32 * MIB)
#define WORTH_A_HELPER (128 * KIB)
#define MAX_XZ_DICTIONARY (128 * MIB)

size_t inflate_limit(size_t compressed_size)
{
    return MIN(MAX_INFLATED_SIZE, ALWAYS_ALLOWED + MIN(compressed_size, GIB) * MAX_RATIO);
}

static bool inflate_zlib(bool has_header, struct span input, void *output, size_t size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    bool inflated =
        state && (has_header ? libdeflate_zlib_decompress : libdeflate_deflate_decompress)(
                     state, input.bytes, input.size, output, size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return inflated;
}

bool inflate_exactly(enum compression compression, struct span input, void *output, size_t size)
{
    switch (compression) {
    case COMPRESSION_ZLIB:
    case COMPRESSION_DEFLATE:
        return inflate_zlib(compression == COMPRESSION_ZLIB, input, output, size);
    case COMPRESSION_ZSTD:
        return ZSTD_decompress(output, size, input.bytes, input.size) == size;
    }
    return false;
}

/* Each thread takes the next one that nobody has. */
struct queue {
    struct inflation *inflations;
    size_t count;
    _Atomic size_t next;
};

static void work_through(struct queue *queue)
{
    for (size_t i; (i = queue->next++) < queue->count;) {
        struct inflation *inflation = &queue->inflations[i];
        inflation->succeeded = inflate_exactly(inflation->compression, inflation->input,
                                               inflation->output, inflation->size);
    }
}

static void *help(void *queue)
{
    sigset_t blocked;
    sigfillset(&blocked);
    guard_allow_faults(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    work_through(queue);
    return NULL;
}

/* The CPUs that a helper may use. False unless one is idle, since it would delay the target. */
static bool find_other_cpus(cpu_set_t *cpus)
{
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof(*cpus), cpus) < 0 || count_idle_cpus() <= 0)
        return false;
    CPU_CLR(own, cpus);
    return true;
}

static bool start_helper(pthread_t *helper, const cpu_set_t *cpus, struct queue *queue)
{
    // Left to itself, the scheduler may start it on our own CPU.
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(*cpus), cpus);
    bool started = thread_start(helper, &attributes, help, queue);
    pthread_attr_destroy(&attributes);
    return started;
}

void inflate_all(struct inflation *inflations, size_t count, void (*other_work)(void *),
                 void *argument)
{
    size_t largest = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        largest = MAX(largest, inflations[i].input.size);
        total += inflations[i].input.size;
    }
    struct queue queue = {inflations, count};
    cpu_set_t cpus;
    pthread_t helper;
    bool has_helper = total - (other_work ? 0 : largest) >= WORTH_A_HELPER &&
                      find_other_cpus(&cpus) && start_helper(&helper, &cpus, &queue);
    if (other_work)
        other_work(argument);
    work_through(&queue);
    if (has_helper)
        pthread_join(helper, NULL);
}

struct error *inflate_xz(struct span input, void **output, size_t *size)
{
    lzma_stream stream = {.next_in = input.bytes, .avail_in = input.size};
    size_t limit = inflate_limit(input.size), capacity = 0;
    uint8_t *bytes = NULL;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_DICTIONARY, 0);
    while (status == LZMA_OK && stream.total_out < limit) {
        if (stream.total_out == capacity) {
            capacity = MIN(limit, MAX(capacity * 2, 256 * KIB));
            if (!guard_has_room(capacity)) {
                status = LZMA_MEM_ERROR;
                break;
            }
            bytes = xreallocarray(bytes, capacity, 1);
            stream.next_out = bytes + stream.total_out;
            stream.avail_out = capacity - stream.total_out;
        }
        status = lzma_code(&stream, LZMA_FINISH);
    }
    *size = stream.total_out;
    lzma_end(&stream);
    if (status == LZMA_STREAM_END) {
        *output = bytes;
        return NULL;
    }
    free(bytes);
    if (status == LZMA_MEM_ERROR)
        return error_os(ENOMEM, "inflate it");
    if (status == LZMA_OK)
        return error_new(ERROR_FAILED, "it inflates to more than the limit of %zu MiB",
                         limit / MIB);
    return error_new(ERROR_FAILED, "its xz data is corrupt");
}
