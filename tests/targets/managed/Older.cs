// For a runtime that publishes nothing about itself. One thread is under a lock, and one reads.
using System;
using System.Threading;

static class Older
{
    static int Descend(int depth) => depth > 0 ? Descend(depth - 1) + 1 : Console.Read();

    static void Main()
    {
        object gate = new();
        lock (gate)
        {
            new Thread(() => { lock (gate) {} }).Start();
            Console.WriteLine("ready");
            Descend(30);
        }
    }
}
