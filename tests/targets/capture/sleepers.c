/*
 * One thread in each of the calls that a debugger's stop disturbs, and in some that it does not.
 * No call should ever return: a line of input is answered with the names of those that did.
 */
#include "target.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define SLEEPER(name, ...)                                                                         \
    FRAME static void in_##name(void)                                                              \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        KEEP_FRAME();                                                                              \
    }

enum { LONG_TIME = 3600 };
static struct timespec long_time = {LONG_TIME, 0};
static struct epoll_event event;
static struct sembuf take_one = {0, -1, 0};
static struct io_event completion;
static sigset_t wanted;
static int epoll_fd, semaphore, timed_socket[2], plain_socket[2], full_pipe[2], empty_pipe[2], ring;
static int futex_word;
static aio_context_t aio;
static char buffer[1 << 20];

SLEEPER(epoll_timed, epoll_wait(epoll_fd, &event, 1, LONG_TIME * 1000))
SLEEPER(epoll_forever, epoll_wait(epoll_fd, &event, 1, -1))
SLEEPER(sigtimedwait, sigtimedwait(&wanted, NULL, &long_time))
SLEEPER(sigwaitinfo, sigwaitinfo(&wanted, NULL))
SLEEPER(semop, semop(semaphore, &take_one, 1))
SLEEPER(semtimedop, semtimedop(semaphore, &take_one, 1, &long_time))
SLEEPER(recv_timed, recv(timed_socket[0], buffer, 1, 0))
SLEEPER(read_timed, CHECK(read(timed_socket[1], buffer, 1) != 0))
SLEEPER(io_getevents, syscall(SYS_io_getevents, aio, 1, 1, &completion, &long_time))
SLEEPER(io_uring, syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0))
SLEEPER(pipe_write, CHECK(write(full_pipe[1], buffer, sizeof(buffer)) != 0))
SLEEPER(select, select(0, NULL, NULL, NULL, &(struct timeval){LONG_TIME, 0}))
SLEEPER(recv, recv(plain_socket[0], buffer, 1, 0))
SLEEPER(pipe_read, CHECK(read(empty_pipe[0], buffer, 1) != 0))
SLEEPER(sleep, nanosleep(&long_time, NULL))
SLEEPER(raw_sleep, syscall(SYS_nanosleep, &long_time, NULL))
SLEEPER(poll, poll(NULL, 0, LONG_TIME * 1000))
SLEEPER(futex, syscall(SYS_futex, &futex_word, FUTEX_WAIT, 0, &long_time))

#define ROW(name)                                                                                  \
    {                                                                                              \
#name, in_##name                                                                           \
    }

static struct sleeper {
    const char *name;
    void (*call)(void);
    atomic_int returns;
} sleepers[] = {
    ROW(epoll_timed), ROW(epoll_forever), ROW(sigtimedwait),
    ROW(sigwaitinfo), ROW(semop),         ROW(semtimedop),
    ROW(recv_timed),  ROW(read_timed),    ROW(io_getevents),
    ROW(io_uring),    ROW(pipe_write),    ROW(select),
    ROW(recv),        ROW(pipe_read),     ROW(sleep),
    ROW(raw_sleep),   ROW(poll),          ROW(futex),
    {NULL},
};

FRAME static void *keep_sleeping(void *argument)
{
    struct sleeper *sleeper = argument;
    while (sleeper->returns < 1000) {
        sleeper->call();
        sleeper->returns++;
    }
    return NULL;
}

/* A System V semaphore outlives its process, so a watcher outside the group removes it. */
static void remove_semaphore_at_death(void)
{
    int alive[2];
    CHECK(pipe(alive) == 0);
    if (fork() == 0) {
        setsid();
        close(alive[1]);
        close(STDOUT_FILENO);
        CHECK(read(alive[0], buffer, 1) == 0);
        semctl(semaphore, 0, IPC_RMID);
        _exit(0);
    }
}

int main(void)
{
    CHECK((semaphore = semget(IPC_PRIVATE, 1, 0600)) >= 0);
    remove_semaphore_at_death();
    sigaddset(&wanted, SIGUSR2);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    CHECK((epoll_fd = epoll_create1(0)) >= 0 && pipe(full_pipe) == 0 && pipe(empty_pipe) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, timed_socket) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, plain_socket) == 0);
    struct timeval timeout = {LONG_TIME, 0};
    for (int i = 0; i < 2; i++)
        CHECK(setsockopt(timed_socket[i], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0);
    CHECK(syscall(SYS_io_setup, 1, &aio) == 0);
    ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});

    int threads = 1;
    // Containers often forbid io_uring.
    for (struct sleeper *sleeper = sleepers; sleeper->name; sleeper++) {
        if (sleeper->call == in_io_uring && ring < 0)
            continue;
        start_thread(sleeper->name, keep_sleeping, sleeper);
        threads++;
    }
    printf("%d\n", threads);
    say_ready();
    for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
        for (struct sleeper *sleeper = sleepers; sleeper->name; sleeper++)
            if (atomic_exchange(&sleeper->returns, 0))
                printf("%s ", sleeper->name);
        puts("");
    }
}
