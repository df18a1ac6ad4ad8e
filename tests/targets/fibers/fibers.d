// D's fibers, which stackdump knows nothing about: 40 that wait, and 20 that were freed.
import core.stdc.stdio : fflush, getchar, puts, stdout;
import core.thread : Fiber;

extern (C) void wait_for_good()
{
    pragma(inline, false);
    Fiber.yield();
    puts("resumed");
}

void main()
{
    Fiber[] fibers;
    foreach (i; 0 .. 60) {
        fibers ~= new Fiber({ wait_for_good(); });
        fibers[i].call();
    }
    foreach (fiber; fibers[40 .. $])
        destroy(fiber);
    puts("ready");
    fflush(stdout);
    getchar();
    fibers[0].call();
}
