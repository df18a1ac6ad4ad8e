import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** Server PORT: answers every request with a megabyte, but hangs on /hang. */
public class Server {
    public static void main(String[] arguments) throws Exception {
        byte[] body = "x".repeat(1 << 20).getBytes();
        int port = Integer.parseInt(arguments[0]);
        var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
        server.createContext("/", exchange -> {
            while (exchange.getRequestURI().getPath().equals("/hang")) {
                Thread.onSpinWait();
            }
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();
    }
}
