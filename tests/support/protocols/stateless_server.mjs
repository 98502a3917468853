// A server on MCP's TypeScript SDK that refuses the handshake. Its arguments are the SDKs' directory, and stdio or http.
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [sdks, transport] = process.argv.slice(2);
const require = createRequire(`${sdks}/`);
const { McpServer, createMcpHandler, fromJsonSchema, inputRequired } = require("@modelcontextprotocol/server");

const say = (value) => ({ content: [{ type: "text", text: JSON.stringify(value) }] });
let onCancel;
const cancelled = new Promise((resolve) => (onCancel = resolve));
const marked = (type, name) => ({ type, "x-mcp-header": name });
let grown = false;
let handler;

function build() {
  const options = { instructions: "Be brief.", capabilities: { logging: {} } };
  const server = new McpServer({ name: "stateless", version: "1.2" }, options);
  const tool = (name, run, properties = {}) =>
    server.registerTool(name, { inputSchema: fromJsonSchema({ type: "object", properties }) }, run);

  tool("echo", say, {
    region: marked("string", "Region"),
    count: marked("integer", "Count"),
    inner: { type: "object", properties: { dry: marked("boolean", "Dry") } },
  });
  tool("work", async (_, { mcpReq }) => {
    const params = { progressToken: mcpReq._meta.progressToken, progress: 1, total: 2 };
    await mcpReq.notify({ method: "notifications/progress", params });
    await mcpReq.log("warning", "half way");
    return say("worked");
  });
  tool("roots", (_, { mcpReq }) => {
    const state = mcpReq.requestState();
    if (!state) return inputRequired({ requestState: "first" });
    const inputRequests = { r: inputRequired.listRoots() };
    if (state === "first") return inputRequired({ requestState: "second", inputRequests });
    return say([state, mcpReq.inputResponses.r.roots[0].uri]);
  });
  tool("form", (_, { mcpReq }) => {
    const requestedSchema = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };
    const who = inputRequired.elicit({ message: "Who?", requestedSchema });
    return mcpReq.inputResponses ? say(mcpReq.inputResponses.who.content) : inputRequired({ inputRequests: { who } });
  });
  tool("hang", (_, { mcpReq }) => new Promise(() => mcpReq.signal.addEventListener("abort", onCancel)));
  tool("await_cancel", () => cancelled.then(() => say("cancelled")));
  tool("grow", () => {
    grown = true;
    if (handler) handler.notify.toolsChanged();
    else tool("grown", say);
    return say("grew");
  });
  if (grown) tool("grown", say);
  server.registerResource("note", "note://one", {}, (uri) => ({ contents: [{ uri: uri.href, text: "a note" }] }));
  return server;
}

if (transport === "stdio") {
  require("@modelcontextprotocol/server/stdio").serveStdio(build, { legacy: "reject" });
} else {
  handler = createMcpHandler(build, { legacy: "reject" });
  const listener = createServer(require("@modelcontextprotocol/node").toNodeHandler(handler));
  listener.listen(0, "127.0.0.1", () => console.log(`port ${listener.address().port}`));
}
