/** Blocks in a read under twenty frames of its own. */
public class Reader {
    static int descend(int depth) throws java.io.IOException {
        return depth == 1 ? System.in.read() : descend(depth - 1) + 1;
    }

    public static void main(String[] arguments) throws java.io.IOException {
        System.out.println("ready");
        descend(20);
    }
}
