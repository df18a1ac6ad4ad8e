import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Each kind of wait and of deadlock at once. With an argument, a library makes one more. */
public class Hangs {
    static class Account {}

    static void spawn(String name, Callable<?> work) {
        Thread thread = new Thread(() -> {
            try {
                work.call();
            } catch (Exception error) {
                throw new RuntimeException(error);
            }
        }, name);
        thread.start();
        threads.add(thread);
    }

    static Object monitors(Object first, Object second, CyclicBarrier both) throws Exception {
        synchronized (first) {
            both.await();
            synchronized (second) { return null; } // line: monitors
        }
    }

    static Object locks(Lock first, Lock second, CyclicBarrier both) throws Exception {
        first.lock();
        both.await();
        second.lock();
        return null;
    }

    static final CyclicBarrier initializers = new CyclicBarrier(2);

    static int meet() {
        try {
            return initializers.await();
        } catch (Exception error) {
            throw new RuntimeException(error);
        }
    }

    static class Config {
        static final int value = meet() + Logger.value;
    }

    static class Logger {
        static final int value = meet() + Config.value;
    }

    static native void lockMutex();

    static volatile boolean isWarm;

    static int leaf(int number) throws Exception {
        if (isWarm)
            never.await();
        return number + 1;
    }

    static int middle(int number) throws Exception {
        return leaf(number) * 2;
    }

    static int hot(int number) throws Exception {
        return middle(number) + 3;
    }

    static final CountDownLatch never = new CountDownLatch(1);
    static final java.util.List<Thread> threads = new java.util.ArrayList<>();

    static void cycles() {
        Object a = new Account(), b = Hangs.class, c = new Account();
        CyclicBarrier one = new CyclicBarrier(2), two = new CyclicBarrier(2);
        spawn("monitor 1", () -> monitors(a, b, one));
        spawn("monitor 2", () -> monitors(b, a, one));
        Lock x = new ReentrantLock(), y = new ReentrantReadWriteLock().writeLock();
        spawn("lock 1", () -> locks(x, y, two));
        spawn("lock 2", () -> locks(y, x, two));
        Lock z = new ReentrantLock(true);
        CyclicBarrier three = new CyclicBarrier(2);
        spawn("mixed 1", () -> {
            synchronized (c) {
                return locks(new ReentrantLock(), z, three);
            }
        });
        spawn("mixed 2", () -> {
            z.lock();
            return monitors(new Object(), c, three);
        });
        spawn("init 1", () -> Config.value);
        spawn("init 2", () -> Logger.value);
    }

    static void throughNative(String library) {
        System.load(library);
        Object a = new Account();
        CyclicBarrier both = new CyclicBarrier(2);
        spawn("native 1", () -> {
            lockMutex();
            return monitors(new Object(), a, both);
        });
        spawn("native 2", () -> {
            synchronized (a) {
                both.await();
                lockMutex();
                return null;
            }
        });
    }

    static void waits() {
        Object account = new Account();
        spawn("wait", () -> {
            synchronized (account) {
                account.wait();
            }
            return null;
        });
        Thread waiter = threads.get(threads.size() - 1);
        spawn("join", () -> {
            waiter.join();
            return null;
        });
        spawn("sleep, with a name that is long: größe 😀", () -> {
            Thread.sleep(100_000_000);
            return null;
        });
        spawn("take", () -> new LinkedBlockingQueue<>().take());
        spawn("compiled", () -> {
            for (int i = 0;; i++) {
                isWarm = hot(i) > 400_000;
            }
        });
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0)
            throughNative(arguments[0]);
        cycles();
        waits();
        for (Thread thread : threads)
            while (thread.getState() == Thread.State.RUNNABLE
                   && !thread.getName().matches("init.*|native 2"))
                Thread.yield();
        System.gc(); // So that objects have moved since they were locked.
        System.out.println("ready");
        System.in.read();
    }
}
