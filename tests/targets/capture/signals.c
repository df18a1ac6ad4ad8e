/*
 * A child queues numbered real-time signals at us without pause, and several threads take them. A
 * line of input is answered, once all have come or none comes any more, with: sent, lost,
 * duplicated, altered.
 */
#include "target.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>

enum { MOST = 1 << 26, IN_FLIGHT = 256 };

static struct {
    atomic_int sent, received;
    atomic_bool hold, holding;
} * shared;
static atomic_char *times_seen;
static atomic_int duplicated, altered;
static pid_t sender;

static void on_signal(int number, siginfo_t *info, void *context)
{
    int value = info->si_value.sival_int;
    (void)context;
    if (number != SIGRTMIN || info->si_code != SI_QUEUE || info->si_pid != sender || value < 0 ||
        value >= MOST)
        altered++;
    else if (times_seen[value]++)
        duplicated++;
    else
        shared->received++;
}

static void send_forever(pid_t receiver)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == receiver) {
        bool hold = shared->hold;
        shared->holding = hold;
        if (hold || shared->sent == MOST || shared->sent - shared->received > IN_FLIGHT)
            usleep(200);
        else if (sigqueue(receiver, SIGRTMIN, (union sigval){.sival_int = shared->sent}) == 0 &&
                 ++shared->sent % 8 == 0)
            usleep(20);
    }
    _exit(0);
}

FRAME static void *take_signals(void *unused)
{
    while (shared)
        pause();
    return unused;
}

static void report(void)
{
    shared->hold = true;
    while (!shared->holding)
        poll(NULL, 0, 1);
    for (int patience = 5000; shared->received < shared->sent && patience; patience--)
        poll(NULL, 0, 1);
    printf("%d %d %d %d\n", shared->sent, shared->sent - shared->received, duplicated, altered);
    shared->hold = false;
    while (shared->holding)
        poll(NULL, 0, 1);
}

int main(void)
{
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED && (times_seen = calloc(MOST, 1)));
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGRTMIN, &action, NULL);
    shared->hold = true;
    pid_t self = getpid();
    if ((sender = fork()) == 0)
        send_forever(self);
    for (int i = 0; i < 8; i++)
        start_thread("taker", take_signals, NULL);
    shared->hold = false;
    say_ready();
    for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout))
        report();
}
