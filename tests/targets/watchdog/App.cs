// App PORT: a server whose paths each hang in one way.
using System.Net;
using System.Threading.Tasks;

var ledger = new object();
var listener = new HttpListener { Prefixes = { $"http://127.0.0.1:{args[0]}/" } };
listener.Start();
while (true)
{
    var context = await listener.GetContextAsync();
    _ = Task.Run(async () =>
    {
        string path = context.Request.RawUrl;
        if (path == "/event")
            await new TaskCompletionSource().Task;
        lock (ledger)
            while (path == "/lock")
                System.Threading.Thread.Sleep(1000000);
        context.Response.Close(new byte[10000], false);
    });
}
