using System;
using System.Threading;

static class Known
{
    static readonly Barrier Both = new(2);

    static void Cross(object first, object second)
    {
        lock (first)
        {
            Both.SignalAndWait();
            lock (second) {}
        }
    }

    static void inner()
    {
        Console.WriteLine("ready");
        Console.Read(); // line: inner
    }

    static void outer() => inner(); // line: outer

    static void Main()
    {
        object a = new(), b = new();
        new Thread(() => Cross(a, b)).Start();
        new Thread(() => Cross(b, a)).Start();
        outer();
    }
}
