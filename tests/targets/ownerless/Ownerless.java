import java.sql.Connection;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import javax.sql.DataSource;

/** Waits that can never end, waits that only look so, pools and stalls. The argument names one. */
public class Ownerless {
    interface Work { void run() throws Exception; }

    static final List<Object> kept = new LinkedList<>();
    static final Semaphore never = new Semaphore(0);
    static volatile Object sink;

    static Runnable unchecked(Work work) {
        return () -> {
            try { work.run(); } catch (Exception failure) { throw new IllegalStateException(failure); }
        };
    }

    static Thread start(String name, Work work) {
        Thread thread = new Thread(unchecked(work), name);
        thread.start();
        return thread;
    }

    static ExecutorService orders(BlockingQueue<Runnable> queue) {
        AtomicInteger number = new AtomicInteger();
        return new ThreadPoolExecutor(2, 2, 0, TimeUnit.SECONDS, queue,
            job -> new Thread(() -> job.run(), "orders-" + number.incrementAndGet()));
    }

    /** The future of the first job, which a worker runs. */
    static Future<?> starve(ExecutorService pool) throws Exception {
        CyclicBarrier both = new CyclicBarrier(2);
        Future<?>[] jobs = new Future<?>[5];
        for (int i = 0; i < jobs.length; i++)
            jobs[i] = pool.submit(unchecked(() -> {
                both.await();
                CompletableFuture.supplyAsync(() -> 1, pool).join(); // line: starved
            }));
        return jobs[0];
    }

    static void fill(ExecutorService pool, int count, Work job) {
        for (int i = 0; i < count; i++) pool.execute(unchecked(job));
    }

    static CompletableFuture<Integer> submitInVain() throws Exception {
        CompletableFuture<Integer> result = new CompletableFuture<>();
        start("failing", () -> result.isDone()).join();
        return result;
    }

    static CountDownLatch awaited(String name) {
        CountDownLatch latch = new CountDownLatch(1);
        start(name, () -> latch.await());
        return latch;
    }

    static void loseOthers() {
        awaited("lost latch");
        start("lost queue", () -> {
            BlockingQueue<Object> inbox = new LinkedBlockingQueue<>();
            inbox.take();
        });
        start("lost monitor", () -> {
            Object signal = new Object();
            synchronized (signal) { signal.wait(); }
        });
    }

    static void keep() throws Exception {
        kept.add(awaited("by a static"));
        kept.add(new java.lang.ref.WeakReference<>(awaited("by a weak reference")));
        start("sleeper", () -> {
            CountDownLatch latch = awaited("by a stack");
            Thread.sleep(3600000);
            latch.countDown();
        });
        start("waiter", () -> {
            CountDownLatch latch = awaited("by a waiter");
            never.acquire();
            latch.countDown();
        });
        ThreadLocal<CountDownLatch> local = new ThreadLocal<>();
        start("keeper", () -> {
            local.set(awaited("by a thread's local"));
            Thread.sleep(3600000);
        });
        Executors.newScheduledThreadPool(1).schedule(awaited("by a timer")::countDown, 1, TimeUnit.HOURS);
        Runtime.getRuntime().addShutdownHook(new Thread(awaited("by a hook")::countDown));
        start("on purpose", () -> new CountDownLatch(1).await());
    }

    /** The only reference to each sleeper's latch never rests. */
    static void juggle() {
        List<BlockingQueue<Object[]>> ring = new ArrayList<>();
        for (int i = 0; i < 4; i++) ring.add(new LinkedBlockingQueue<>());
        for (int i = 0; i < 4; i++) {
            BlockingQueue<Object[]> from = ring.get(i), to = ring.get((i + 1) % 4);
            from.add(new Object[] {awaited("juggled")});
            start("juggler", () -> { while (true) to.put(new Object[] {from.take()[0]}); });
        }
    }

    static void connections(int leaked, Work work) throws Exception {
        Object source = Class.forName("com.zaxxer.hikari.HikariDataSource").getConstructor().newInstance();
        source.getClass().getMethod("setJdbcUrl", String.class).invoke(source, "jdbc:h2:mem:");
        source.getClass().getMethod("setPoolName", String.class).invoke(source, "shop");
        source.getClass().getMethod("setMaximumPoolSize", int.class).invoke(source, 2);
        source.getClass().getMethod("setConnectionTimeout", long.class).invoke(source, 600000L);
        ((DataSource) source).getConnection().close(); // The others would queue while it starts the pool.
        for (int i = 0; i < leaked; i++) kept.add(((DataSource) source).getConnection());
        for (int i = 0; i < 6; i++)
            start("http-" + i, () -> {
                while (true)
                    try (Connection connection = ((DataSource) source).getConnection()) { // line: connect
                        work.run();
                    }
            });
    }

    static void thrash() {
        System.out.println("filling");
        sink = new byte[2 << 20];
        try {
            while (true) kept.add(new byte[16]);
        } catch (OutOfMemoryError full) {
            sink = null;
        }
        System.out.println("ready");
        while (true)
            try { kept.add(new byte[16]); } catch (OutOfMemoryError full) { kept.remove(0); }
    }

    static long crunch(int rounds) {
        long sum = 1;
        for (int i = 0; i < rounds; i++)
            for (int k = 0; k < rounds; k++) sum = sum * 31 + (i ^ k);
        return sum;
    }

    /** Run it with -Xbatch, so that the loop is compiled by the time that it is entered for good. */
    static void missSafepoint() throws Exception {
        for (int i = 0; i < 50000; i++) sink = crunch(20);
        System.out.println("ready");
        start("cruncher", () -> sink = crunch(Integer.MAX_VALUE - 9));
        while (true) {
            Thread.sleep(100);
            System.gc();
        }
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
        case "starved": starve(orders(new LinkedBlockingQueue<>())); break;
        case "starved-array": starve(orders(new ArrayBlockingQueue<>(100))); break;
        case "behind-starved":
            Future<?> first = starve(orders(new LinkedBlockingQueue<>()));
            System.out.println("ready");
            first.get();
            break;
        case "blocked": fill(orders(new LinkedBlockingQueue<>()), 10, never::acquire); break;
        case "blocked-fork-join": fill(new ForkJoinPool(2), 10, () -> System.in.read()); break;
        case "blocked-scheduled": fill(Executors.newScheduledThreadPool(2), 10, never::acquire); break;
        case "working": fill(orders(new LinkedBlockingQueue<>()), 100000, () -> never.tryAcquire(50, TimeUnit.MILLISECONDS)); break;
        case "nothing-queued": fill(orders(new LinkedBlockingQueue<>()), 2, never::acquire); break;
        case "lost-future":
            CompletableFuture<Integer> result = submitInVain();
            System.out.println("ready");
            result.join(); // line: lost future
            break;
        case "lost-others": loseOthers(); break;
        case "kept": keep(); break;
        case "juggle": juggle(); break;
        case "connections-held": connections(0, never::acquire); break;
        case "connections-leaked": connections(2, () -> {}); break;
        case "connections-working": connections(0, () -> never.tryAcquire(50, TimeUnit.MILLISECONDS)); break;
        case "thrash": thrash(); break;
        case "safepoint": missSafepoint(); break;
        case "hook":
            Runtime.getRuntime().addShutdownHook(new Thread(unchecked(never::acquire), "closer"));
            System.out.println("ready");
            System.exit(0);
        case "pool-left":
            fill(orders(new LinkedBlockingQueue<>()), 2, () -> {});
            System.out.println("ready");
            return;
        }
        System.out.println("ready");
        Thread.sleep(3600000);
    }
}
