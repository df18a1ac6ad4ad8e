/*
 * transfers KIND: the thread "worker" makes one large transfer after another. Left alone none comes
 * back short, so the harm is the number that do.
 *
 *   urandom, getrandom, zero, sendfile, copy   never sleep, and stay in the kernel for long
 *   pipe, unix, waitall                        sleep and wake many times in each call
 *   computing                                  runs its own code for 3 ms between two pipe writes
 */
#include "harm.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <time.h>

/* The size of a frame on the way to the call. */
#ifndef DEEP
#define DEEP 1
#endif

enum { LONG_SIZE = 16 << 20, STREAM_SIZE = 1 << 20, PIECE = 1 << 16 };
static char buffer[LONG_SIZE];
static const char *kind;
static int source, sink;

FRAME static void compute(void)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 3000000);
}

FRAME static int transfer_is_whole(void)
{
    volatile char room[DEEP];
    room[0] = 0;
    off_t from = (unsigned char)room[0], to = 0;
    if (is(kind, "urandom") || is(kind, "zero"))
        return read(source, buffer, LONG_SIZE) == LONG_SIZE;
    if (is(kind, "getrandom"))
        return getrandom(buffer, LONG_SIZE, 0) == LONG_SIZE;
    if (is(kind, "sendfile"))
        return lseek(sink, 0, SEEK_SET) == 0 &&
               sendfile(sink, source, &from, LONG_SIZE) == LONG_SIZE;
    if (is(kind, "copy"))
        return copy_file_range(source, &from, sink, &to, LONG_SIZE, 0) == LONG_SIZE;
    if (is(kind, "waitall"))
        return recv(source, buffer, STREAM_SIZE, MSG_WAITALL) == STREAM_SIZE;
    if (is(kind, "computing"))
        compute();
    return write(sink, buffer, STREAM_SIZE) == STREAM_SIZE;
}

FRAME static void *keep_transferring(void *unused)
{
    for (long laps = 0; laps >= 0; laps++) {
        harm += !transfer_is_whole();
        if (laps == 2)
            start_answering();
    }
    return unused;
}

static void open_stream(void)
{
    int ends[2];
    int is_pipe = is(kind, "pipe") || is(kind, "computing");
    CHECK((is_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0);
    source = ends[0];
    sink = ends[1];
    if (!fork_helper())
        return;
    while ((is(kind, "waitall") ? write(sink, buffer, PIECE) : read(source, buffer, PIECE)) > 0)
        continue;
    _exit(0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    kind = argv[1];
    if (is(kind, "urandom") || is(kind, "zero")) {
        source = open(is(kind, "zero") ? "/dev/zero" : "/dev/urandom", O_RDONLY);
    } else if (is(kind, "sendfile") || is(kind, "copy")) {
        source = memfd_create("source", 0);
        sink = memfd_create("sink", 0);
        CHECK(write(source, buffer, LONG_SIZE) == LONG_SIZE);
    } else if (!is(kind, "getrandom")) {
        open_stream();
    }
    pthread_join(start_thread("worker", keep_transferring, NULL), NULL);
}
