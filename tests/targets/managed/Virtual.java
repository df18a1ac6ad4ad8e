/** Virtual COUNT: starts virtual threads that resume deep in a stack, and stay on their carrier. */
public class Virtual {
    static final java.util.concurrent.Semaphore arrived = new java.util.concurrent.Semaphore(0);

    static int descend(int depth) {
        if (depth > 0) return descend(depth - 1) + 1;
        Thread.yield();
        synchronized (Thread.currentThread()) {
            arrived.release();
            while (true) java.util.concurrent.locks.LockSupport.park();
        }
    }

    public static void main(String[] arguments) throws Exception {
        int count = Integer.parseInt(arguments[0]);
        for (int i = 0; i < count; i++) Thread.startVirtualThread(() -> descend(50));
        arrived.acquire(count);
        System.out.println("ready");
        System.in.read();
    }
}
