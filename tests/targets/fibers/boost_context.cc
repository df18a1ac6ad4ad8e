// boost_context COUNT [HEAP_MIB [UNTOUCHED_GIB]]: COUNT parked fibers, and some that are not alive.
// Given a line, it forks a child that shares all its pages.
#include "target.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <sys/mman.h>
#include <vector>

namespace context = boost::context;

constexpr size_t stack_size = 32 * 1024;
constexpr int dead_count = 100;

extern "C" FRAME void descend(context::fiber &caller, int depth)
{
    if (depth > 0)
        descend(caller, depth - 1);
    else
        caller = std::move(caller).resume();
    KEEP_FRAME();
}

extern "C" FRAME void wait_for_good(context::fiber &caller)
{
    caller = std::move(caller).resume();
    KEEP_FRAME();
}

// It leaves an old context in a hole of the current frames.
extern "C" FRAME void wait_below_a_hole(context::fiber &caller)
{
    volatile char hole[1024];
    hole[0] = 0;
    wait_for_good(caller);
    (void)hole[0];
}

static context::fiber start(int number)
{
    auto body = [number](context::fiber &&caller) {
        descend(caller, 10);
        (number % 2 ? wait_below_a_hole : wait_for_good)(caller);
        return std::move(caller);
    };
    context::fiber fiber =
        number % 100 < 10
            ? context::fiber(std::allocator_arg, context::protected_fixedsize_stack(stack_size),
                             body)
            : context::fiber(std::allocator_arg, context::fixedsize_stack(stack_size), body);
    return std::move(fiber).resume().resume();
}

static void *map(size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *start = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape)
{
    auto argument = [=](int at) { return at < argc ? strtoul(argv[at], nullptr, 10) : 0; };
    memset(map(argument(2) << 20), 'x', argument(2) << 20);
    map(argument(3) << 30);

    // The vectors grow, which leaves old handles about.
    std::vector<context::fiber> alive, dead;
    for (int i = 0; i < (int)argument(1); i++) {
        alive.push_back(start(i)); // NOLINT(performance-inefficient-vector-operation)
        if (i < 2 * dead_count)
            dead.push_back(start(i));
    }
    for (size_t i = 0; i < dead.size(); i++)
        dead[i] = i % 4 < 2 ? std::move(dead[i]).resume() : context::fiber();
    say_ready();
    if (getchar() == '\n' && fork() == 0)
        say_ready();
    for (;;)
        pause();
}
