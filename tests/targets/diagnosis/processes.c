/* Processes that wait for each other. They make their files in the working directory. */
#include "scene.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

static pid_t start_child(const char *name)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        prctl(PR_SET_NAME, name);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    }
    return child;
}

static FRAME void receive(int fd, size_t size)
{
    char bytes[64];
    for (ssize_t got; size; size -= got)
        CHECK((got = read(fd, bytes, size)) > 0);
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

static void make_channel(int ends[2], const char *path)
{
    if (!variant_is("fifo")) {
        CHECK(pipe(ends) == 0);
        return;
    }
    CHECK(mkfifo(path, 0600) == 0);
    ends[0] = open(path, O_RDONLY | O_NONBLOCK);
    ends[1] = open(path, O_WRONLY);
    fcntl(ends[0], F_SETFL, 0);
}

static void short_reply(void)
{
    int requests[2], replies[2];
    make_channel(requests, "requests");
    make_channel(replies, "replies");
    if (!start_child("helper")) {
        dup2(requests[0], STDIN_FILENO);
        close(requests[1]);
        close(replies[0]);
        CHECK(write(replies[1], "1234", 4) == 4);
        receive(STDIN_FILENO, 1);
    }
    if (variant_is("second_writer") && !start_child("bystander"))
        rest();
    if (variant_is("second_thread"))
        start_thread("idle", rest_in_thread, NULL);
    if (variant_is("alarm"))
        signal(SIGALRM, ignore);
    close(requests[0]);
    close(replies[1]);
    receive(replies[0], 4);
    say_ready();
    if (variant_is("poll"))
        poll(&(struct pollfd){replies[0], POLLIN}, 1, -1);
    receive(replies[0], 6);
}

static void unread_output(void)
{
    static char output[1 << 21];
    int ends[2];
    CHECK(pipe(ends) == 0);
    pid_t child = start_child("talker");
    if (!child) {
        close(ends[0]);
        _exit(write(ends[1], output, sizeof(output)) < 0);
    }
    close(ends[1]);
    say_ready();
    siginfo_t info;
    if (variant_is("waitid"))
        waitid(P_PID, child, &info, WEXITED);
    waitpid(variant_is("any") ? -1 : child, NULL, 0);
}

static void own_pipe(void)
{
    int ends[2];
    make_channel(ends, "commands");
    if (variant_is("handler"))
        signal(SIGTERM, ignore);
    say_ready();
    receive(ends[0], 1);
}

static long sleeps_of_main_thread(void)
{
    static const char key[] = "\nvoluntary_ctxt_switches:";
    char status[8192] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    CHECK(read(fd, status, sizeof(status) - 1) > 0 && close(fd) == 0);
    return strtol(strstr(status, key) + strlen(key), NULL, 10);
}

/* A thread sleeps once in a stop, and once more when it is back in its call. */
static void *end_read_after_stop(void *ends)
{
    receive(STDIN_FILENO, 1);
    long before = sleeps_of_main_thread();
    say_ready();
    while (sleeps_of_main_thread() < before + 2)
        usleep(200);
    CHECK(write(((int *)ends)[1], "", 1) == 1);
    rest();
}

/* Soon after a stop, the descriptor that was being read is another file. */
static void reused_descriptor(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    start_thread("writer", end_read_after_stop, ends);
    say_ready();
    receive(ends[0], 1);
    CHECK(dup2(open("/dev/null", O_RDONLY), ends[0]) == ends[0]);
    rest();
}

/* On a line of input the pipe's writer leaves it to a child, and gives the number to another. */
static void relay(void)
{
    int ends[2], other[2];
    CHECK(pipe(ends) == 0);
    if (start_child("first")) {
        close(ends[1]);
        say_ready();
        receive(ends[0], 1);
    }
    receive(STDIN_FILENO, 1);
    if (!start_child("second"))
        rest();
    CHECK(pipe(other) == 0 && dup2(other[1], ends[1]) == ends[1]);
}

static void connect_pair(int ends[2])
{
    struct sockaddr_in inet = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un local = {AF_UNIX, "service.sock"};
    struct sockaddr *address = variant_is("tcp") ? (void *)&inet : (void *)&local;
    socklen_t size = variant_is("tcp") ? sizeof(inet) : sizeof(local);
    int listener = socket(address->sa_family, SOCK_STREAM, 0);
    CHECK(!bind(listener, address, size) && !listen(listener, 1));
    CHECK(!getsockname(listener, address, &size));
    ends[0] = socket(address->sa_family, SOCK_STREAM, 0);
    CHECK(!connect(ends[0], address, size));
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
}

static void both_listen(void)
{
    int ends[2];
    connect_pair(ends);
    if (!start_child("peer")) {
        close(ends[0]);
        receive(ends[1], 1);
    }
    close(ends[1]);
    struct timeval hour = {3600};
    if (variant_is("timed"))
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof(hour));
    say_ready();
    receive(ends[0], 8);
}

static FRAME void lock_range(int fd, off_t start, off_t length)
{
    struct flock range = {F_WRLCK, SEEK_SET, start, length};
    CHECK(fcntl(fd, variant_is("ofd") ? F_OFD_SETLKW : F_SETLKW, &range) == 0);
}

static int open_to_lock(const char *path)
{
    return open(path, O_RDWR | O_CREAT, 0600);
}

/* A third process locks other bytes of the same file, and so is in nobody's way. */
static void file_locks(void)
{
    int to_child[2], to_parent[2];
    CHECK(pipe(to_child) == 0 && pipe(to_parent) == 0);
    if (!start_child("bystander")) {
        lock_range(open_to_lock("data"), 100, 10);
        CHECK(write(to_parent[1], "", 1) == 1);
        rest();
    }
    if (!start_child("compactor")) {
        lock_range(open_to_lock("data"), 0, 50);
        CHECK(write(to_parent[1], "", 1) == 1);
        receive(to_child[0], 1);
        flock(open_to_lock("journal"), LOCK_SH);
    }
    flock(open_to_lock("journal"), LOCK_EX);
    receive(to_parent[0], 2);
    CHECK(write(to_child[1], "", 1) == 1);
    say_ready();
    lock_range(open_to_lock("data"), 10, 10);
}

static void lock_file(void)
{
    int fd = open_to_lock("journal");
    if (variant_is("waits"))
        say_ready();
    flock(fd, LOCK_EX);
}

static void *block(void *call)
{
    struct epoll_event event;
    struct timespec length = {1800};
    if (!strcmp(call, "epoll"))
        epoll_wait(epoll_create1(0), &event, 1, 600000);
    if (!strcmp(call, "sleep"))
        nanosleep(&length, NULL);
    if (!strcmp(call, "open"))
        open("nobody-writes", O_RDONLY);
    if (!strcmp(call, "select")) {
        fd_set readable;
        FD_ZERO(&readable);
        FD_SET(STDIN_FILENO, &readable);
        select(1, &readable, NULL, NULL, NULL);
    }
    if (!strcmp(call, "accept")) {
        struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
        int listener = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(!bind(listener, (void *)&address, sizeof(address)) && !listen(listener, 1));
        accept(listener, NULL, NULL);
    }
    return NULL;
}

static void calls(void)
{
    static char *const names[] = {"epoll", "sleep", "open", "select", "accept"};
    CHECK(mkfifo("nobody-writes", 0600) == 0);
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        start_thread(names[i], block, names[i]);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"short_reply", short_reply},
        {"unread_output", unread_output},
        {"own_pipe", own_pipe},
        {"reused_descriptor", reused_descriptor},
        {"relay", relay},
        {"both_listen", both_listen},
        {"file_locks", file_locks},
        {"lock_file", lock_file},
        {"calls", calls},
        {NULL},
    };
    return play_scene(scenes, argc, argv);
}
