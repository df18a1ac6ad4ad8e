/*
 * A process that never holds still.
 *
 *   churn threads   starts and ends threads
 *   churn relay     has one thread at a time, which starts its successor; the leader is a zombie
 *   churn fork      forks children from a thread
 *   churn exec      execs itself from a thread, with idle siblings
 *   churn once      execs `sleep` when it reads a line
 */
#include "target.h"

#include <string.h>
#include <sys/wait.h>

static char **arguments;
static volatile int forever = 1;

FRAME static void *short_lived(void *unused)
{
    usleep(50);
    KEEP_FRAME();
    return unused;
}

FRAME static void *spawn_threads(void *unused)
{
    while (forever) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            CHECK(pthread_create(&threads[i], NULL, short_lived, NULL) == 0);
        for (int i = 0; i < 4; i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
    }
    return unused;
}

FRAME static void *relay(void *unused)
{
    pthread_t next;
    usleep(2000);
    CHECK(pthread_create(&next, NULL, relay, NULL) == 0 && pthread_detach(next) == 0);
    return unused;
}

FRAME static void *fork_children(void *unused)
{
    while (forever) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(7);
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
    }
    return unused;
}

FRAME static void *idle(void *unused)
{
    while (forever)
        pause();
    return unused;
}

FRAME static void *exec_again(void *unused)
{
    usleep(15000);
    // Not execl: its frame has no fixed size, so a sleeper's stack through it is rightly uncertain.
    execv(arguments[0], (char *[]){arguments[0], "exec", "again", NULL});
    CHECK(0);
    return unused;
}

int main(int argc, char **argv)
{
    arguments = argv;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (argc == 2)
        say_ready();
    if (strcmp(argv[1], "relay") == 0) {
        start_thread("relay", relay, NULL);
        pthread_exit(NULL);
    }
    if (strcmp(argv[1], "once") == 0 && getchar())
        execlp("sleep", "sleep", "3600", NULL);
    for (int i = 0; i < 8; i++)
        start_thread("idle", idle, NULL);
    if (strcmp(argv[1], "threads") == 0)
        start_thread("spawner", spawn_threads, NULL);
    else
        start_thread(argv[1], strcmp(argv[1], "fork") == 0 ? fork_children : exec_again, NULL);
    idle(NULL);
}
