import java.util.concurrent.CountDownLatch;

/** Pool COUNT: that many threads asleep 20 calls deep, and one that runs. */
public class Pool {
    static volatile long rounds;

    static void descend(int depth, CountDownLatch started) throws InterruptedException {
        if (depth > 0) {
            descend(depth - 1, started);
            return;
        }
        started.countDown();
        new CountDownLatch(1).await();
    }

    public static void main(String[] arguments) throws Exception {
        CountDownLatch started = new CountDownLatch(Integer.parseInt(arguments[0]));
        for (long i = started.getCount(); i > 0; i--)
            new Thread(() -> {
                try {
                    descend(20, started);
                } catch (InterruptedException error) {
                    throw new RuntimeException(error);
                }
            }).start();
        started.await();
        System.out.println("ready");
        while (true)
            rounds++; // line: spins
    }
}
