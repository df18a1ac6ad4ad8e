/* kernel_waits SCENE [VARIANT]: waits that lead through the kernel to another process. */
#define FUSE_USE_VERSION 31
#include "scene.h"

#include <fcntl.h>
#include <fuse3/fuse.h>
#include <linux/io_uring.h>
#include <pty.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>

static int become_child(const char *name)
{
    pid_t child = fork();
    if (child == 0)
        prctl(PR_SET_NAME, name);
    return child == 0;
}

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    status->st_mode = S_IFDIR | 0755;
    if (strcmp(path, "/") == 0)
        return 0;
    say_ready();
    if (variant_is("recursive"))
        statfs("mount", &(struct statfs){0});
    rest();
}

/* In a mount namespace of its own. */
static void fuse_request(void)
{
    int mounted[2];
    char byte;
    CHECK(mkdir("mount", 0700) == 0 && pipe(mounted) == 0);
    if (become_child("server")) {
        struct fuse_operations operations = {.getattr = get_attributes};
        struct fuse_args arguments = FUSE_ARGS_INIT(1, (char *[]){"server"});
        struct fuse *server = fuse_new(&arguments, &operations, sizeof(operations), NULL);
        CHECK(fuse_mount(server, "mount") == 0 && write(mounted[1], "", 1) == 1);
        _exit(fuse_loop(server));
    }
    CHECK(read(mounted[0], &byte, 1) == 1);
    stat("mount/report.txt", &(struct stat){0});
}

static void *receive_message(void *queue)
{
    long message[2];
    msgrcv(*(int *)queue, message, sizeof(long), 7, 0);
    return NULL;
}

/* In an IPC namespace of its own. */
static void system_v(void)
{
    static int queue;
    int set = semget(IPC_PRIVATE, 2, 0600), taken[2];
    struct sembuf take = {1, -1, SEM_UNDO};
    char byte;
    queue = msgget(IPC_PRIVATE, 0600);
    CHECK(semctl(set, 1, SETVAL, 1) == 0 && pipe(taken) == 0);
    if (become_child("taker")) {
        CHECK(semop(set, &take, 1) == 0 && msgsnd(queue, (long[]){1, 0}, sizeof(long), 0) == 0);
        CHECK(write(taken[1], "", 1) == 1);
        rest();
    }
    CHECK(read(taken[0], &byte, 1) == 1);
    start_thread("receiver", receive_message, &queue);
    say_ready();
    semop(set, &take, 1);
}

/* It leads a session. */
static void terminal(void)
{
    int master, slave;
    char name[64], bytes[4096] = "";
    struct termios modes;
    CHECK(openpty(&master, &slave, name, NULL, NULL) == 0 && ioctl(slave, TIOCSCTTY, 0) == 0);
    if (!become_child("job")) {
        if (variant_is("read") || variant_is("modes"))
            waitpid(-1, NULL, WUNTRACED);
        return;
    }
    close(master);
    if (variant_is("read") || variant_is("modes"))
        setpgid(0, 0);
    signal(SIGTTIN, SIG_DFL);
    signal(SIGTTOU, SIG_DFL);
    if (variant_is("modes") && tcgetattr(slave, &modes) == 0)
        tcsetattr(slave, TCSANOW, &modes);
    while (variant_is("full") && write(slave, bytes, sizeof(bytes)) > 0)
        continue;
    _exit((int)read(open("/dev/tty", O_RDONLY), bytes, 1));
}

static void ring(void)
{
    struct io_uring_params parameters = {0};
    int fd = (int)syscall(SYS_io_uring_setup, 4, &parameters), ends[2];
    char byte;
    CHECK(fd >= 0 && pipe(ends) == 0);
    char *queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry =
        mmap(NULL, sizeof(*entry), PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQES);
    *entry =
        (struct io_uring_sqe){IORING_OP_READ, .fd = ends[0], .addr = (uintptr_t)&byte, .len = 1};
    *(unsigned *)(queue + parameters.sq_off.tail) = 1;
    say_ready();
    syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

static void ignore(int number)
{
    (void)number;
}

/* A parent that waits for its logger, and has a timer that could give both work. */
static void timed_parent(void)
{
    int ends[2];
    char byte;
    timer_t timer;
    CHECK(pipe(ends) == 0);
    if (become_child("logger"))
        _exit(close(ends[1]) + (int)read(ends[0], &byte, 1));
    handle(SIGINT, ignore);
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGINT}, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){{3600, 0}, {3600, 0}}, NULL);
    say_ready();
    wait(NULL);
}

/* Root feeds a worker that has kept its own copy of the write end. */
static void unseen_writer(void)
{
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    if (!become_child("worker"))
        rest();
    CHECK(setgid(65534) == 0 && setuid(65534) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
    say_ready();
    _exit((int)read(ends[0], &byte, 1));
}

static void zombie(void)
{
    siginfo_t ended;
    if (become_child("ended"))
        _exit(0);
    waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT);
}

static void forks(void)
{
    for (int i = 0; i < 60; i++)
        if (become_child("worker"))
            rest();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"fuse", fuse_request},
        {"system_v", system_v},
        {"terminal", terminal},
        {"ring", ring},
        {"timed_parent", timed_parent},
        {"unseen_writer", unseen_writer},
        {"zombie", zombie},
        {"forks", forks},
        {NULL},
    };
    return play_scene(scenes, argc, argv);
}
