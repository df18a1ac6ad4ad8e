// app.js PORT: a server whose paths each hang in one way.
const { execSync } = require("child_process");

require("http")
  .createServer((request, response) => {
    if (request.url === "/event") return;
    if (request.url === "/spin") /^(a+)+$/.test("a".repeat(60) + "!");
    if (request.url === "/block") execSync("sleep 1000");
    response.end(JSON.stringify(Array.from({ length: 300 }, (_, id) => ({ id }))));
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
