/* std_waits SCENE: waits in the libraries of C++. */
#include "target.h"

#include <absl/synchronization/mutex.h>
#include <barrier>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore.h>
#include <string>

static std::mutex big_lock, work_lock;
static std::condition_variable work_ready;
static sem_t began;

struct Registry {
    FRAME Registry()
    {
        sem_post(&began);
        const std::lock_guard<std::mutex> guard(big_lock);
    }
};

FRAME static void *registry(void *)
{
    static Registry instance;
    return &instance;
}

static void *work(void *)
{
    std::unique_lock<std::mutex> guard(work_lock);
    sem_post(&began);
    work_ready.wait(guard, [] { return false; });
    return nullptr;
}

static void start_library_waits()
{
    static std::promise<int> promise;
    static std::latch latch(1);
    static std::barrier<> barrier(2);
    static absl::Mutex abseil;
    abseil.Lock();
    start_thread(
        "future",
        [](void *) -> void * {
            promise.get_future().wait();
            return nullptr;
        },
        nullptr);
    start_thread(
        "latch",
        [](void *) -> void * {
            latch.wait();
            return nullptr;
        },
        nullptr);
    start_thread(
        "barrier",
        [](void *) -> void * {
            barrier.arrive_and_wait();
            return nullptr;
        },
        nullptr);
    start_thread(
        "abseil_lock",
        [](void *) -> void * {
            abseil.Lock();
            return nullptr;
        },
        nullptr);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const std::string scene = argv[1];
    sem_init(&began, 0, 0);
    if (scene == "destroy_at_exit") {
        start_thread("worker", work, nullptr);
        sem_wait(&began);
        const std::lock_guard<std::mutex> guard(work_lock);
        say_ready();
        return 0;
    }
    start_thread(
        "bystander",
        [](void *) -> void * {
            pause();
            return nullptr;
        },
        nullptr);
    big_lock.lock();
    if (scene == "static_cycle") {
        start_thread("loader", registry, nullptr);
        sem_wait(&began);
    } else if (scene == "libraries") {
        start_library_waits();
    }
    say_ready();
    if (scene == "static_cycle")
        registry(nullptr);
    else if (scene == "relock")
        big_lock.lock();
    pause();
}
