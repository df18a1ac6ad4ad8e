// server.js PORT: answers every request with a megabyte, but hangs on /hang.
const body = Buffer.alloc(1 << 20, "x");
require("http")
  .createServer((request, response) => {
    while (request.url === "/hang");
    response.end(body);
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
