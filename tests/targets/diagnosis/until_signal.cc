/* until_signal KIND: waits on an object of that kind until SIGTERM's handler ends the wait. */
#include "target.h"

#include <barrier>
#include <csignal>
#include <future>
#include <latch>
#include <string>

static std::promise<void> promise;
static std::latch latch{1};
static std::barrier<> barrier{2};
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

static void end_waits(int /*number*/)
{
    promise.set_value();
    latch.count_down();
    barrier.arrive_and_drop();
    pthread_mutex_unlock(&gate);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const std::string kind = argv[1];
    const std::future<void> future = promise.get_future();
    pthread_mutex_lock(&gate);
    struct sigaction action = {};
    action.sa_handler = end_waits;
    sigaction(SIGTERM, &action, nullptr);
    say_ready();
    if (kind == "future")
        future.wait();
    else if (kind == "latch")
        latch.wait();
    else if (kind == "barrier")
        barrier.arrive_and_wait();
    else
        pthread_mutex_lock(&gate);
    puts("finished");
}
