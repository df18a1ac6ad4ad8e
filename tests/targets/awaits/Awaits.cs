// Suspended async methods. A comment "at NAME" marks the line where one waits.
using System;
using System.Collections.Generic;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;

static class Awaits
{
    static readonly TaskCompletionSource never = new();
    static readonly SemaphoreSlim slots = new(0);
    static readonly List<object> kept = new();

    static async Task inner()
    {
        await never.Task; // at inner
    }
    static async ValueTask<int> outer()
    {
        await inner(); // at outer
        return 1;
    }
    static async Task napper()
    {
        await Task.Delay(3600_000); // at napper
    }
    static async Task gatherer()
    {
        await Task.WhenAll(napper(), napper()); // at gatherer
    }
    static async Task queuer<T>(T item)
    {
        await Task.CompletedTask;
        await slots.WaitAsync(); // at queuer
    }
    static async Task acceptor(TcpListener listener)
    {
        await listener.AcceptSocketAsync(CancellationToken.None); // at acceptor
    }
    static async Task forgotten() => await new TaskCompletionSource().Task;
    static async Task finished() => await Task.Yield();
    static async Task<int> step(int[] litter)
    {
        await Task.Yield(); // at step
        return litter.Length;
    }
    static async Task churn()
    {
        while (true)
            await step(new int[500]); // at churn
    }

    static void StartSmall()
    {
        var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        kept.AddRange(new object[] { listener, gatherer(), acceptor(listener) });
        _ = forgotten();
        for (int i = 0; i < 100; i++)
        {
            var task = finished();
            task.Wait();
            kept.Add(task);
        }
        var queued = queuer("a");
        var blocked = new Thread(() => queued.Wait()) { Name = "blocked", IsBackground = true };
        blocked.Start();
    }

    static void Main(string[] words)
    {
        for (int i = 0; i < (words.Length > 1 ? int.Parse(words[1]) : 3); i++)
            _ = outer();
        if (words.Length == 0)
        {
            // Its stack keeps nothing alive when it has ended.
            var starter = new Thread(StartSmall);
            starter.Start();
            starter.Join();
        }
        else if (words[0] == "heap")
            for (int i = 0; i < 14_000_000; i++)
                kept.Add(new object[] { new int[2], null });
        else if (words[0] == "churn")
            for (int i = 0; i < 8; i++)
                _ = churn();
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
