// The library of Shop.java.
package org.pool;

import java.util.concurrent.Semaphore;

public class Pool {
    private static final Semaphore free = new Semaphore(0);

    private static void awaitFree() {
        free.acquireUninterruptibly();
    }

    public static void borrow() {
        awaitFree();
    }
}
