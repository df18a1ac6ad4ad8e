// Suspended coroutines. A comment "at NAME" marks the line where one waits.
#include <coroutine>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace
{

struct Task {
    struct promise_type {
        std::coroutine_handle<> caller = std::noop_coroutine();
        struct Final : std::suspend_always {
            static std::coroutine_handle<>
            await_suspend(std::coroutine_handle<promise_type> ended) noexcept
            {
                return ended.promise().caller;
            }
        };
        Task get_return_object()
        {
            return Task(std::coroutine_handle<promise_type>::from_promise(*this));
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        Final final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
            abort();
        }
    };

    std::coroutine_handle<promise_type> self;
    explicit Task(std::coroutine_handle<promise_type> self) : self(self)
    {
    }
    Task(Task &&other) noexcept : self(std::exchange(other.self, nullptr))
    {
    }
    ~Task()
    {
        if (self)
            self.destroy();
    }
    bool await_ready()
    {
        return false;
    }
    std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller)
    {
        self.promise().caller = caller;
        return self;
    }
    void await_resume()
    {
    }
};

std::deque<std::coroutine_handle<>> queue;
struct Requeue : std::suspend_always {
    static void await_suspend(std::coroutine_handle<> waiter)
    {
        queue.push_back(waiter);
    }
};

Task started(Task task)
{
    task.self.resume();
    return task;
}

} // namespace

Task inner(bool takes_other_way)
{
    if (takes_other_way)
        co_await Requeue{};
    fflush(stderr);
    co_await std::suspend_always{}; // at inner
    puts("never");
}

Task outer(bool takes_other_way)
{
    co_await inner(takes_other_way); // at outer
    puts("never");
}

Task forgotten(std::string litter)
{
    char buffer[300];
    fflush(stderr);
    snprintf(buffer, sizeof(buffer), "%s", litter.c_str());
    co_await std::suspend_always{};
    puts(buffer);
}

Task finished()
{
    co_return;
}

Task step(std::string litter) // at step_start
{
    co_await Requeue{}; // at step
    fputs(litter.c_str() + litter.size(), stderr);
}

Task churn()
{
    for (;;)
        co_await step(std::string(rand() % 500, 'x')); // at churn
}

Task reader()
{
    co_await Requeue{};
    puts("ready");
    fflush(stdout);
    getchar();
}

int main(int count, char **words)
{
    std::string mode = count > 1 ? words[1] : "";
    std::vector<Task> kept, dropped;
    std::vector<std::vector<long>> heap(mode == "heap" ? 10000000 : 0, std::vector<long>(8));
    std::thread([&] { kept.push_back(started(outer(count > 9))); }).join();
    for (long i = 1; i < (count > 2 ? strtol(words[2], nullptr, 10) : 3); i++)
        kept.push_back(started(outer(count > 9)));
    kept.push_back(started(finished()));
    // More than malloc's cache takes, so that most are merged and keep their contents.
    for (int i = 0; i < 100; i++)
        dropped.push_back(started(forgotten("")));
    dropped.clear();
    for (int i = 0; mode == "churn" && i < 8; i++)
        kept.push_back(started(churn()));
    if (mode == "churn")
        puts("ready"), fflush(stdout);
    else
        kept.push_back(started(reader()));
    for (; !queue.empty(); queue.pop_front())
        queue.front().resume();
}
