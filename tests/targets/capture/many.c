/*
 * many forks COUNT      that many equal processes, this one included
 * many clients COUNT    the same, but the parent and each child wait for each other at a socket
 * many sockets COUNT    that many threads, each reading a Unix socket of its own
 */
#include "harm.h"

#include <sys/socket.h>

FRAME static void *read_socket(void *unused)
{
    int ends[2];
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && read(ends[0], &byte, 1) == 1);
    return unused;
}

static int start_client(void)
{
    int ends[2];
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (fork_helper()) {
        CHECK(dup2(ends[1], STDIN_FILENO) == STDIN_FILENO);
        closefrom(STDERR_FILENO + 1);
        _exit(read(STDIN_FILENO, &byte, 1) != 0);
    }
    close(ends[1]);
    return ends[0];
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    long count = strtol(argv[2], NULL, 10);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_setattr_default_np(&small);
    for (long i = 0; is(argv[1], "sockets") && i < count; i++)
        start_thread("reader", read_socket, NULL);
    for (long i = 1; is(argv[1], "forks") && i < count; i++)
        if (fork_helper())
            pause();
    int client = -1;
    for (long i = 1; is(argv[1], "clients") && i < count; i++)
        client = start_client();
    say_ready();
    char byte;
    CHECK(client < 0 || read(client, &byte, 1) == 1);
    pause();
}
