// Each thread is named after the call in which it waits.
using System;
using System.Threading;
using System.Threading.Tasks;

static class Waits
{
    static void Start(string name, ThreadStart wait)
    {
        var thread = new Thread(wait) { Name = name };
        thread.Start();
        while ((thread.ThreadState & ThreadState.WaitSleepJoin) == 0)
            Thread.Yield();
    }

    static void Main()
    {
        var never = new TaskCompletionSource<int>().Task;
        var main = Thread.CurrentThread;
        Start("Task.Result", () => Console.WriteLine(never.Result));
        Start("Task.Wait", () => never.Wait());
        Start("SemaphoreSlim.Wait", () => new SemaphoreSlim(0).Wait());
        Start("Thread.Join", () => main.Join());
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
