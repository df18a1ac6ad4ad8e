#include "modules/inflate.h"

#include "base/arena.h"
#include "base/cpus.h"
#include "base/guard.h"
#include "base/thread.h"
#include "base/vector.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <sched.h>
#include <zstd.h>

#define MAX_RATIO 100
#define ALWAYS_ALLOWED (32 * MIB)
#define WORTH_A_HELPER (128 * KIB)
/* A huge page, which takes a third as long to clear as to inflate into. */
#define HUGE_PAGE (2 * MIB)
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

/* A helper thread's share. It has its own input, since only the guard's thread may get SIGBUS. */
struct share {
    VECTOR(struct inflation) list;
    struct arena inputs;
    struct inflation other; /* the caller's, whose pages it gets ready */
};

static void run(struct inflation *inflation)
{
    inflation->succeeded = inflate_exactly(inflation->compression, inflation->input,
                                           inflation->output, inflation->size);
}

static void *run_share(void *argument)
{
    struct share *share = argument;
    for (size_t at = HUGE_PAGE; at < share->other.size; at += HUGE_PAGE)
        __atomic_fetch_or((uint8_t *)share->other.output + at, 0, __ATOMIC_RELAXED);
    VECTOR_EACH (inflation, &share->list)
        run(inflation);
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

static bool start_helper(pthread_t *helper, const cpu_set_t *cpus, struct share *share)
{
    // Left to itself, the scheduler may start it on our own CPU.
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(*cpus), cpus);
    bool started = thread_start(helper, &attributes, run_share, share);
    pthread_attr_destroy(&attributes);
    return started;
}

void inflate_all(struct inflation *inflations, size_t count)
{
    size_t largest = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        largest = inflations[i].size > inflations[largest].size ? i : largest;
        total += inflations[i].input.size;
    }
    size_t rest = count ? total - inflations[largest].input.size : 0;
    cpu_set_t cpus;
    if (rest < WORTH_A_HELPER || !find_other_cpus(&cpus) || !guard_has_room(rest)) {
        for (size_t i = 0; i < count; i++)
            run(&inflations[i]);
        return;
    }

    // On the heap, since the helper may outlive this frame if the guard gives up.
    AUTO_FREE(struct share) share = xcalloc(1, sizeof(*share));
    for (size_t i = 0; i < count; i++) {
        struct inflation copy = inflations[i];
        if (i == largest)
            continue;
        copy.input.bytes = arena_copy(&share->inputs, copy.input.bytes, copy.input.size);
        vector_push(&share->list, copy);
    }
    share->other = inflations[largest];
    pthread_t helper;
    bool has_helper = start_helper(&helper, &cpus, share);
    run(&inflations[largest]);
    if (has_helper)
        pthread_join(helper, NULL);
    else
        run_share(share);
    for (size_t i = 0; i < share->list.count; i++)
        inflations[i + (i >= largest)].succeeded = share->list.items[i].succeeded;
    vector_free(&share->list);
    arena_free(&share->inputs);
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
