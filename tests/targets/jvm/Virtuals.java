import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Virtuals COUNT: that many parked virtual threads, and some in every other state. */
public class Virtuals {
    static final CountDownLatch never = new CountDownLatch(1);
    static final List<Thread> threads = Collections.synchronizedList(new ArrayList<>());

    static Object descend(int depth, Callable<?> last) throws Exception {
        return depth > 0 ? descend(depth - 1, last) : last.call();
    }

    static Object park() throws Exception {
        never.await();
        return null;
    }

    static void spawn(String name, Callable<?> work) {
        threads.add(Thread.ofVirtual().name(name).start(new FutureTask<>(work)));
    }

    static Object monitors(Object first, Object second, CountDownLatch both) throws Exception {
        synchronized (first) {
            both.countDown();
            both.await();
            synchronized (second) {
                return null;
            }
        }
    }

    static Object locks(Lock first, Lock second, CountDownLatch both) throws Exception {
        first.lock();
        both.countDown();
        both.await();
        second.lock();
        return null;
    }

    /** It resumes with only its newest frames on the stack, and no JVM can unmount it here. */
    static class Pinned {
        static {
            try {
                park();
            } catch (Exception error) {
                throw new RuntimeException(error);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < Integer.parseInt(arguments[0]); i++)
            spawn("", () -> descend(3, Virtuals::park));
        ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();
        executor.submit(() -> threads.add(Thread.currentThread()) ? park() : null);
        spawn("deep", () -> descend(2000, Virtuals::park));
        spawn("pinned", () -> descend(50, () -> {
            Thread.sleep(1);
            return new Pinned();
        }));
        Object a = new Object(), b = new Object();
        CountDownLatch one = new CountDownLatch(2), two = new CountDownLatch(2);
        spawn("monitor 1", () -> monitors(a, b, one));
        spawn("monitor 2", () -> monitors(b, a, one));
        Lock x = new ReentrantLock(), y = new ReentrantLock();
        spawn("lock 1", () -> locks(x, y, two));
        spawn("lock 2", () -> locks(y, x, two));
        while (threads.size() < Integer.parseInt(arguments[0]) + 7)
            Thread.yield();
        for (Thread thread : threads)
            while (thread.getState() != Thread.State.WAITING
                   && thread.getState() != Thread.State.BLOCKED)
                Thread.yield();
        System.gc();
        System.out.println("ready");
        System.in.read();
        executor.close();
    }
}
