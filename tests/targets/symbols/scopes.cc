/* Sleeps below one function of each kind of C++ scope. */
#include "target.h"

static volatile int keep_going = 1;

namespace
{
FRAME void park()
{
    say_ready();
    while (keep_going)
        pause();
}
} // namespace

namespace store
{
template <typename Key> struct Index {
    static FRAME void find(Key)
    {
        park();
        KEEP_FRAME();
    }
};

class Table
{
  public:
    struct Row {
        __attribute__((always_inline)) static void lock()
        {
            Index<int>::find(keep_going);
            KEEP_FRAME();
        }
    };
    void insert(int count, const char *text);
};

FRAME void Table::insert(int count, const char *text)
{
    auto visit = [&]() FRAME {
        Row::lock();
        keep_going = count + *text;
    };
    visit();
    KEEP_FRAME();
}
} // namespace store

int main(int argc, char **argv)
{
    store::Table().insert(argc, argv[0]);
    return keep_going;
}
