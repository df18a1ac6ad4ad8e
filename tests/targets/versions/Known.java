import java.util.concurrent.Phaser;

public class Known {
    static final Phaser both = new Phaser(2);

    static void cross(Object first, Object second) {
        synchronized (first) {
            both.arriveAndAwaitAdvance();
            synchronized (second) {}
        }
    }

    static int inner(boolean blocks) throws Exception {
        if (blocks)
            System.out.println("ready");
        return blocks ? System.in.read() : 0; // line: inner
    }

    static int outer(boolean blocks) throws Exception {
        return inner(blocks) + 1; // line: outer
    }

    public static void main(String[] arguments) throws Exception {
        Object a = new Object(), b = new Object();
        new Thread(() -> cross(a, b)).start();
        new Thread(() -> cross(b, a)).start();
        // Often enough to be compiled.
        for (int round = 0; round <= 5000; round++)
            outer(round == 5000);
    }
}
