// An HTTP/2 server behind a TCP relay. Prints the port of the relay. After a request for /freeze, the relay stops
// forwarding on its open connections without closing them; new connections work.
const fs = require("node:fs");
const http2 = require("node:http2");
const net = require("node:net");

const server = http2.createSecureServer({ key: fs.readFileSync("leaf.key"), cert: fs.readFileSync("leaf.pem") });
const clients = [];
let connectionCount = 0;

server.on("request", (request, response) => {
  if (request.url === "/freeze") {
    clients.forEach((client) => client.unpipe());
    return;
  }
  response.end(`HTTP/${request.httpVersion} connection ${connectionCount}`);
});

const relay = net.createServer((client) => {
  const upstream = net.connect(server.address().port, "127.0.0.1");
  connectionCount += 1;
  clients.push(client, upstream);
  client.on("error", () => upstream.destroy());
  upstream.on("error", () => client.destroy());
  client.pipe(upstream).pipe(client);
});

server.listen(0, "127.0.0.1", () => relay.listen(0, "127.0.0.1", () => console.log(relay.address().port)));
