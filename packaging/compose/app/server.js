const http = require("node:http");
const os = require("node:os");

let stopping = false;

const server = http.createServer((req, res) => {
  if (req.url === "/health/live") return res.end();
  if (req.url === "/health/ready") return res.writeHead(stopping ? 503 : 200).end();
  res.end(`hello from ${os.hostname()}\n`);
});
server.listen(process.env.PORT, process.env.HOST);

process.once("SIGTERM", () => {
  stopping = true;
  server.close();
});
