// Two kinds of request wait for a connection inside a library's jar.
package shop;

import org.pool.Pool;

public class Shop {
    static void checkout() {
        Pool.borrow(); // line: checkout
    }

    static void refund() {
        Pool.borrow(); // line: refund
    }

    public static void main(String[] arguments) throws Exception {
        Thread[] threads = {
            new Thread(Shop::checkout), new Thread(Shop::checkout), new Thread(Shop::refund)
        };
        for (Thread thread : threads) {
            thread.start();
            while (thread.getState() != Thread.State.WAITING)
                Thread.yield();
        }
        System.out.println("ready");
        System.in.read();
    }
}
