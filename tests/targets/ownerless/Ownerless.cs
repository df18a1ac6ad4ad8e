// Pools, exits and stalls. The argument names the scenario.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

class OneThread : SynchronizationContext {
    readonly BlockingCollection<Action> queue = new BlockingCollection<Action>();
    public override void Post(SendOrPostCallback work, object state) => queue.Add(() => work(state));
    public void Run() {
        SetSynchronizationContext(this);
        foreach (var work in queue.GetConsumingEnumerable()) work();
    }
}

static class Ownerless {
    static readonly List<object> kept = new List<object>();

    [DllImport("libc"), SuppressGCTransition]
    static extern int read(int descriptor, ref byte buffer, nint size);
    [DllImport("libc")]
    static extern int pipe(int[] descriptors);

    static async Task<int> Fetch(bool returns) {
        await Task.Delay(50).ConfigureAwait(returns);
        return 1;
    }

    static int Handle() => Fetch(true).Result; // line: handle

    static void Fill(Action job) {
        ThreadPool.SetMinThreads(4, 4);
        ThreadPool.SetMaxThreads(4, 4);
        for (int i = 0; i < 10000; i++) Task.Run(job);
    }

    static void InContext(bool returns) {
        var context = new OneThread();
        new Thread(context.Run) { Name = "runner" }.Start();
        context.Post(_ => { while (true) Fetch(returns).Wait(); }, null);
    }

    static void Refuse(int descriptor) {
        byte one = 0;
        while (true) read(descriptor, ref one, 1);
    }

    static void Main(string[] arguments) {
        switch (arguments[0]) {
        case "starved": Fill(() => Handle()); break;
        case "working": Fill(() => Thread.Sleep(50)); break;
        case "context": InContext(true); break;
        case "context-left": InContext(false); break;
        case "foreground":
            new Thread(() => new SemaphoreSlim(0).Wait()) { Name = "leftover" }.Start();
            new Thread(() => new SemaphoreSlim(0).Wait()) { IsBackground = true }.Start();
            Console.WriteLine("ready");
            return;
        case "suspension":
            var ends = new int[2];
            pipe(ends);
            new Thread(() => Refuse(ends[0])) { Name = "refuser" }.Start();
            Console.WriteLine("ready");
            while (true) { GC.Collect(); Thread.Sleep(50); }
        case "thrash":
            for (int i = 0; i < 2000000; i++) kept.Add(new object[1]);
            Console.WriteLine("ready");
            while (true) GC.Collect();
        }
        Console.WriteLine("ready");
        Thread.Sleep(Timeout.Infinite);
    }
}
