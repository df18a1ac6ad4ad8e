/*
 * Waits on descriptors that look like deadlocks in /proc. A child ends each of them when it gets a
 * line of input, and then "finished" is printed.
 */
#include "scene.h"

#include <sys/socket.h>

static int channel[2];

static void make_channel(int ends[2])
{
    CHECK((variant_is("socket") ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);
}

static void *read_channel(void *unused)
{
    char byte;
    CHECK(read(channel[0], &byte, 1) == 1);
    puts("finished");
    exit(0);
    return unused;
}

static void write_on_request(void)
{
    if (fork())
        return;
    getchar();
    CHECK(write(channel[1], "x", 1) == 1);
    _exit(0);
}

/* On SIGUSR1, which the test sends once the reader has slept for a while. */
static void *replace(void *older)
{
    sigset_t request;
    int number, ends[2];
    sigemptyset(&request);
    sigaddset(&request, SIGUSR1);
    say_ready();
    sigwait(&request, &number);
    if (variant_is("older"))
        memcpy(ends, older, sizeof(ends));
    else
        make_channel(ends);
    CHECK(dup2(ends[0], channel[0]) == channel[0] && close(ends[0]) == 0);
    say_ready();
    return NULL;
}

static void reused(void)
{
    static int older[2];
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    make_channel(channel);
    write_on_request();
    close(channel[1]);
    make_channel(older);
    if (variant_is("by_a_thread_that_ends")) {
        start_thread("replacer", replace, older);
        read_channel(NULL);
    }
    pthread_t reader = start_thread("reader", read_channel, NULL);
    replace(older);
    pthread_join(reader, NULL);
}

static void in_transit(void)
{
    int sockets[2];
    char byte = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec data = {&byte, 1};
    struct msghdr message = {NULL, 0, &data, 1, control, sizeof(control), 0};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    if (!fork()) {
        getchar();
        CHECK(recvmsg(sockets[1], &message, 0) == 1);
        memcpy(&channel[1], CMSG_DATA(rights), sizeof(int));
        CHECK(write(channel[1], "x", 1) == 1);
        _exit(0);
    }
    make_channel(channel);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &channel[1], sizeof(int));
    CHECK(sendmsg(sockets[0], &message, 0) == 1);
    say_ready();
    read_channel(NULL);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"reused", reused}, {"in_transit", in_transit}, {NULL}};
    return play_scene(scenes, argc, argv);
}
