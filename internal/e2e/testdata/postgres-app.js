// An API instance that depends on PostgreSQL. It speaks just enough of the
// wire protocol to run one query, so that the test needs no package.
const http = require("node:http");
const net = require("node:net");

// frame puts the length in front of a message's body.
function frame(type, body) {
  const length = Buffer.alloc(4);
  length.writeInt32BE(body.length + 4);
  return Buffer.concat([Buffer.from(type), length, Buffer.from(body)]);
}

// query returns the first column of the first row.
async function query(sql) {
  const socket = net.connect(process.env.DATABASE_SOCKET);
  socket.write(frame("", "\0\x03\0\0user\0hlb\0database\0postgres\0\0"));
  let pending = Buffer.alloc(0);
  for await (const chunk of socket) {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 5 && pending.length > pending.readInt32BE(1)) {
      const end = 1 + pending.readInt32BE(1);
      const [type, body] = [String.fromCharCode(pending[0]), pending.subarray(5, end)];
      pending = pending.subarray(end);
      if (type === "E") throw new Error(body.toString());
      if (type === "Z") socket.write(frame("Q", sql + "\0"));
      if (type === "D") return body.subarray(6, 6 + body.readInt32BE(2)).toString();
    }
  }
  throw new Error("the database hung up");
}

const server = http.createServer(async (req, res) => {
  if (req.url === "/health/live") return res.end();
  const probe = req.url === "/health/ready";
  try {
    const answer = await query("SELECT 6 * 7");
    res.end(probe ? '{"status": "ok"}' : answer);
  } catch {
    res.writeHead(probe ? 503 : 500, { "Content-Type": "application/json" });
    res.end('{"status": "fail", "checks": {"database": {"status": "fail"}}}');
  }
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
