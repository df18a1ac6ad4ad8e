import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;

/** App PORT: a server with three workers, whose paths each hang in one way. */
public class App {
    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[0]);
        var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
        server.createContext("/", exchange -> {
            String path = exchange.getRequestURI().getPath();
            if (path.equals("/event")) {
                new CompletableFuture<>().join();
            } else if (path.equals("/upstream")) {
                URI.create("http://127.0.0.1:" + System.getenv("UPSTREAM")).toURL().openStream();
            }
            byte[] body = "x".repeat(10000).getBytes();
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.setExecutor(Executors.newFixedThreadPool(3));
        server.start();
    }
}
