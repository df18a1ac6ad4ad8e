// Threads that hang in each kind of method. Each prints its own Environment.StackTrace first.
using System;
using System.Collections.Generic;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Shop.Orders;

public class Shelf<T>
{
    public class Bin
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public void Take<U>(T item, U other) { Program.Hang("generic"); GC.KeepAlive(this); }
    }
}

// So that a generic type of the framework is made for a type of ours.
struct Item {}

public static class Program
{
    const MethodImplOptions Framed = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;
    const MethodImplOptions Optimized =
        MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

    static readonly CountdownEvent Hung = new(8);
    public static volatile bool Stop;
    static long total;

    [DllImport("libc")] static extern int gettid();
    [DllImport("libc")] static extern int pause();

    static void Print(string label, string trace)
    {
        Console.WriteLine($"thread {label} {gettid()} {trace.Replace('\n', '|')}");
    }

    [MethodImpl(Framed)]
    public static void Hang(string label)
    {
        Print(label, Environment.StackTrace);
        Hung.Signal();
        Thread.Sleep(Timeout.Infinite);
    }

    static async Task ShipAsync() { await Task.Yield(); Hang("async"); }

    [MethodImpl(Framed)]
    static void Recover()
    {
        try { throw new InvalidOperationException(); }
        catch (InvalidOperationException) { Hang("catch"); }
    }

    // Its frame is found from the frame pointer, since sp moves.
    [MethodImpl(Optimized)]
    static void WithBuffer(int size)
    {
        Span<byte> buffer = stackalloc byte[size];
        Hang("stackalloc");
        total += buffer[size / 2];
    }

    // Precompiled generic code of the framework calls back.
    [MethodImpl(Framed)]
    static void Sort() => new List<Item> { new(), new() }.Sort((a, b) => { Hang("callback"); return 0; });

    [MethodImpl(Framed)]
    static void Emit()
    {
        var method = new DynamicMethod("Emitted", null, null, typeof(Program));
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Ldstr, "dynamic");
        code.Emit(OpCodes.Call, typeof(Program).GetMethod("Hang"));
        code.Emit(OpCodes.Ldstr, "");
        code.Emit(OpCodes.Call, typeof(GC).GetMethod("KeepAlive"));
        code.Emit(OpCodes.Ret);
        method.CreateDelegate<Action>()();
    }

    // Most of the time goes into prologues and epilogues.
    [MethodImpl(Optimized)] static long Leaf(long a) => a * 3;
    [MethodImpl(Optimized)] static long Step(long a, long b, long c) => Leaf(a) + Leaf(b) + c + a;

    [MethodImpl(Framed)]
    static void Spin(bool spinning)
    {
        Print("loop", Environment.StackTrace);
        total = Step(1, 2, 3);
        Hung.Signal();
        while (!spinning)
            pause();
        while (!Stop)
            total = Step(total, 2, 3);
    }

    [MethodImpl(Framed)] static void First() => Second();
    [MethodImpl(Framed)] static void Second() => Third();

    [MethodImpl(Framed)]
    static void Third()
    {
        Print("main", Environment.StackTrace);
        Console.WriteLine("ready");
        Console.ReadLine();
    }

    static void Start(ThreadStart body) => new Thread(body) { IsBackground = true }.Start();

    public static void Main(string[] arguments)
    {
        ThreadPool.SetMinThreads(4, 4);
        Start(() => new Shelf<string>.Bin().Take("item", 1));
        Start(Recover);
        Start(() => WithBuffer(1000 + arguments.Length));
        Start(Sort);
        Start(Emit);
        Start(() => Spin(arguments.Length > 0));
        ThreadPool.QueueUserWorkItem(_ => Hang("pool"));
        _ = ShipAsync();
        Hung.Wait();
        First();
    }
}
