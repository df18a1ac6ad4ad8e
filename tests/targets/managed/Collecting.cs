// Collections, over and over, while a thread is in code that cannot be interrupted for one.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

static class Collecting
{
    const MethodImplOptions Optimized =
        MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;
    static long total;

    // Clearing the buffer is a loop with no safe point, so the runtime hijacks the return address.
    [MethodImpl(Optimized)]
    static void Inner(int size)
    {
        Span<byte> buffer = stackalloc byte[size];
        total += buffer[size / 2];
    }

    [MethodImpl(Optimized)] static void Middle(int size) { Inner(size); total++; }
    [MethodImpl(Optimized)] static void Outer() { for (;;) Middle(16 << 20); }

    static void Main()
    {
        new Thread(Outer, 32 << 20) { Name = "busy" }.Start();
        while (Volatile.Read(ref total) == 0)
            Thread.Sleep(1);
        Console.WriteLine("ready");
        for (;;)
            GC.Collect();
    }
}
