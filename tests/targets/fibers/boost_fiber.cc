// Two threads, each with 50 fibers that wait and 30 that have ended. Or, given an argument, one
// thread that blocks while 5 fibers could run.
#include "target.h"

#include <boost/fiber/fiber.hpp>
#include <boost/fiber/mutex.hpp>
#include <boost/fiber/operations.hpp>
#include <semaphore.h>

constexpr int waiting = 50, ended = 30;

static sem_t started;

extern "C" FRAME void wait_for_lock(boost::fibers::mutex *mutex)
{
    mutex->lock();
    KEEP_FRAME();
}

extern "C" FRAME void *run_fibers(void *)
{
    boost::fibers::mutex mutex;
    mutex.lock();
    boost::fibers::fiber unjoined[ended];
    for (auto &fiber : unjoined) {
        fiber = boost::fibers::fiber(boost::this_fiber::yield);
        boost::fibers::fiber(boost::this_fiber::yield).detach();
    }
    for (int i = 0; i < waiting; i++)
        boost::fibers::fiber(wait_for_lock, &mutex).detach();
    for (int i = 0; i < 5; i++)
        boost::this_fiber::yield();
    sem_post(&started);
    boost::this_fiber::sleep_for(std::chrono::hours(24));
    abort();
}

static void start_threads()
{
    CHECK(sem_init(&started, 0, 0) == 0);
    for (const char *name : {"first", "second"}) {
        start_thread(name, run_fibers, nullptr);
        CHECK(sem_wait(&started) == 0);
    }
}

static void leave_fibers_runnable()
{
    for (int i = 0; i < 5; i++)
        boost::fibers::fiber([] {
            for (;;)
                boost::this_fiber::yield();
        }).detach();
    boost::this_fiber::yield();
}

int main(int argc, char **)
{
    if (argc > 1)
        leave_fibers_runnable();
    else
        start_threads();
    say_ready();
    for (;;)
        pause();
}
