/* A deadlock over the C++ library's mutexes. */
#include "target.h"

#include <mutex>
#include <shared_mutex>

namespace bank
{
std::mutex accounts;
std::shared_mutex ledger;
pthread_barrier_t both_hold;

FRAME void *transfer(void *)
{
    std::lock_guard first(accounts);
    pthread_barrier_wait(&both_hold);
    std::shared_lock second(ledger);
    return nullptr;
}

FRAME void *audit(void *)
{
    std::lock_guard first(ledger);
    pthread_barrier_wait(&both_hold);
    std::lock_guard second(accounts);
    return nullptr;
}
} // namespace bank

int main()
{
    pthread_barrier_init(&bank::both_hold, nullptr, 2);
    start_thread("transfer", bank::transfer, nullptr);
    start_thread("audit", bank::audit, nullptr);
    say_ready();
    pause();
}
