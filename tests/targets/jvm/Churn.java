import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.concurrent.locks.*;

/** Allocates, compiles, and loads and unloads classes. Each stepN calls only stepN+1. */
public class Churn {
    public static class Steps {
        static final Object monitor = new Object();
        static Object[] kept = new Object[4096];

        public static int step0(int n) { return step1(n) + 1; } // line: step0
        static int step1(int n) { return step2(n) + 1; }
        static int step2(int n) { return step3(n) + 1; }
        static int step3(int n) { return work(n) + 1; }

        static int work(int n) {
            synchronized (monitor) {
                kept[n % kept.length] = new byte[n % 1024];
            }
            return n;
        }

        public static void run(int count) {
            for (int n = 0; n < count; n++)
                step0(n);
        }
    }

    static final Lock lock = new ReentrantLock();

    static void spawn(String name, Runnable work) {
        new Thread(work, name).start();
    }

    static void reload() {
        URL[] path = {Churn.class.getProtectionDomain().getCodeSource().getLocation()};
        while (true)
            try (URLClassLoader loader = new URLClassLoader(path, null)) {
                loader.loadClass("Churn$Steps").getMethod("run", int.class).invoke(null, 100_000);
            } catch (Exception error) {
                throw new RuntimeException(error);
            }
    }

    static void contend() {
        while (true) {
            lock.lock();
            Steps.run(50);
            lock.unlock();
            Steps.run(50);
        }
    }

    static void virtualThreads() throws Exception {
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        for (int i = 0; i < 100; i++)
            start.invoke(null, (Runnable) Churn::steady);
        start.invoke(null, (Runnable) Churn::contend);
    }

    static void steady() {
        while (true)
            LockSupport.park();
    }

    public static void main(String[] arguments) throws Exception {
        if (Double.parseDouble(System.getProperty("java.specification.version")) >= 21)
            virtualThreads();
        spawn("a thread that reloads", Churn::reload);
        for (int i = 0; i < 3; i++)
            spawn("a thread that contends", Churn::contend);
        System.out.println("ready");
    }
}
