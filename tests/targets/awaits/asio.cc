// Boost.Asio's coroutines. A comment "at NAME" marks the line where one waits.
#include <utility> // Boost 1.74 forgets it, and does not know that clang has these.
#define BOOST_ASIO_HAS_CO_AWAIT 1
#define BOOST_ASIO_HAS_STD_COROUTINE 1

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cstdio>

namespace asio = boost::asio;

asio::awaitable<void> inner(asio::io_context &loop, int seconds)
{
    asio::steady_timer timer(loop, std::chrono::seconds(seconds));
    co_await timer.async_wait(asio::use_awaitable); // at inner
}

asio::awaitable<void> outer(asio::io_context &loop, int seconds)
{
    co_await inner(loop, seconds); // at outer
    puts("ready");
    fflush(stdout);
}

int main() // NOLINT(bugprone-exception-escape): that fails the test.
{
    asio::io_context loop;
    for (int seconds : {3600, 3600, 3600, 0})
        asio::co_spawn(loop, outer(loop, seconds), asio::detached);
    loop.run();
}
