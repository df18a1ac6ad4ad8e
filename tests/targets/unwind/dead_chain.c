/*
 * Threads that sleep in a function whose array holds the frames of an earlier call of that same
 * function. The dead chain joins the live one at a call through a pointer, so it looks alive.
 */
#include "target.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static int epoll, empty_pipe[2], quiet_socket[2], word;

/* It sleeps through syscall(), which saves no register. */
FRAME static void with_array(const char *call, int size)
{
    volatile char array[size];
    array[0] = 0;
    if (!call)
        return;
    if (strcmp(call, "futex") == 0)
        syscall(SYS_futex, &word, FUTEX_WAIT, 0, NULL);
    else if (strcmp(call, "epoll") == 0)
        syscall(SYS_epoll_pwait, epoll, array, 1, -1, NULL, 0);
    else
        syscall(SYS_read, strcmp(call, "pipe") == 0 ? empty_pipe[0] : quiet_socket[0], array, 1);
    KEEP_FRAME();
}

static void (*volatile pointer)(const char *, int) = with_array;

FRAME static void dead_inner(void)
{
    pointer(NULL, 16);
    KEEP_FRAME();
}

FRAME static void dead_outer(void)
{
    volatile char room[300];
    room[0] = 0;
    dead_inner();
    room[0]++;
}

FRAME static void *live(void *call)
{
    dead_outer();
    pointer(call, 4096);
    KEEP_FRAME();
    return NULL;
}

int main(void)
{
    epoll = epoll_create1(0);
    CHECK(pipe(empty_pipe) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, quiet_socket) == 0);
    static char *const calls[] = {"futex", "pipe", "socket", "epoll", NULL};
    for (char *const *call = calls; *call; call++)
        start_thread(*call, live, *call);
    say_ready();
    pause();
}
