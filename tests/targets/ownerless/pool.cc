// A pool that no runtime describes, whose jobs wait for other jobs or get done.
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <functional>
#include <future>
#include <string_view>
#include <thread>
#include <unistd.h>

namespace
{

std::mutex guard;
std::condition_variable changed;
std::deque<std::function<void()>> jobs;

void submit(std::function<void()> job)
{
    const std::lock_guard<std::mutex> lock(guard);
    jobs.push_back(std::move(job));
    changed.notify_one();
}

void work()
{
    for (;;) {
        std::unique_lock<std::mutex> lock(guard);
        changed.wait(lock, [] { return !jobs.empty(); });
        const std::function<void()> job = std::move(jobs.front());
        jobs.pop_front();
        lock.unlock();
        job();
    }
}

void await_queued_job()
{
    std::promise<void> done;
    submit([&done] { done.set_value(); });
    done.get_future().get();
}

void await_other_thread()
{
    std::async(std::launch::async, [] { usleep(50000); }).get();
    submit(await_other_thread);
}

} // namespace

int main(int, char **arguments)
{
    const std::string_view scenario = arguments[1];
    for (int i = 0; scenario != "idle" && i < 3; i++)
        submit(scenario == "starved" ? await_queued_job : await_other_thread);
    for (int i = 0; i < 3; i++)
        std::thread(work).detach();
    puts("ready");
    fflush(stdout);
    pause();
}
