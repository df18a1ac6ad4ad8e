/** Blocks in a read, a few calls deep. */
public class Hung {
    // Apart from the others, since compiled code that meets an unloaded class is thrown away.
    static int block() throws Exception {
        System.out.println("ready");
        return System.in.read();
    }

    static int third() throws Exception {
        return block() + 1;
    }

    static int second() throws Exception {
        return third() + 1;
    }

    static int first() throws Exception {
        return second() + 1;
    }

    public static void main(String[] arguments) throws Exception {
        System.exit(first());
    }
}
