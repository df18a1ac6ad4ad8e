// Cycles of each kind of lock. Each thread first prints its own idea of its lines.
using System;
using System.Diagnostics;
using System.Linq;
using System.Threading;

class Account {}
#if !HAS_LOCK
class Lock {}
#endif

static class Locks
{
    static readonly CountdownEvent Said = new(7);

    // To be called on the line that then waits.
    static T Say<T>(T result)
    {
        var frames = new StackTrace(1, true).GetFrames().Where(f => f.GetFileLineNumber() > 0);
        var lines = string.Join(" ", frames.Select(f => f.GetFileLineNumber()));
        Console.WriteLine($"{Thread.CurrentThread.Name}|{lines}");
        Said.Signal();
        return result;
    }

    static void Spawn(string name, ThreadStart work) => new Thread(work) { Name = name }.Start();

    static void Cross(object first, object second, Barrier both)
    {
        lock (first)
        {
            both.SignalAndWait();
            for (int round = 0; round < 3; round++)
                lock (Say(second)) {} // line: cross
        }
    }

    static void Cross(Lock first, Lock second, Barrier both)
    {
        lock (first)
        {
            both.SignalAndWait();
            lock (Say(second)) {}
        }
    }

    static void Main()
    {
        object a = new Account(), b = new(), c = new(), d = new Account();
        Lock x = new(), y = new(), z = new();
        Barrier one = new(2), two = new(2), three = new(2);
        Spawn("monitor 1", () => Cross(a, b, one));
        Spawn("monitor 2", () => Cross(b, a, one));
        Spawn("lock 1", () => Cross(x, y, two));
        Spawn("lock 2", () => Cross(y, x, two));
        Spawn("mixed 1", () => { lock (c) Cross(new Lock(), z, three); });
        Spawn("mixed 2", () => { lock (z) Cross(new object(), c, three); });
        Spawn("a waiter with a long name: größe", () => { lock (d) Monitor.Wait(Say(d)); });
        Said.Wait();
        GC.Collect();
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
