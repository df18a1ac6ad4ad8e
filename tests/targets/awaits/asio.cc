// Boost.Asio's coroutines. A comment "at NAME" marks the line where one waits.
#include <utility>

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

int main()
{
    asio::io_context loop;
    for (int seconds : {3600, 3600, 3600, 0})
        asio::co_spawn(loop, outer(loop, seconds), asio::detached);
    loop.run();
}
