// A client on the ACP SDK that a spec drives: it passes the spec's JSON-RPC lines through the SDK to the agent.
// The SDK forgives malformed fields, so all that the agent writes is also held to the protocol's JSON Schema.
// Usage: node sdk_client.mjs SDK-DIRECTORY AGENT [ARGUMENT...]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";

const [directory, program, ...args] = process.argv.slice(2);
const require = createRequire(`${directory}/`);
const acp = await import(pathToFileURL(require.resolve("@agentclientprotocol/sdk")));
const schema = JSON.parse(readFileSync(`${directory}/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json`));
const Ajv = require("ajv/dist/2020").default;
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema({ $defs: schema.$defs }, "acp");

const tell = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

function check(method, kinds, value) {
  const name = Object.keys(schema.$defs).find((key) => schema.$defs[key]["x-method"] === method && kinds.test(key));
  if (!name || !ajv.validate(`acp#/$defs/${name}`, value)) {
    tell({ method: "violation", params: { method, value, why: name ? ajv.errorsText() : "no such method" } });
  }
}

const agent = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
agent.on("close", (code) => process.exit(code ?? 1));
createInterface(agent.stdout).on("line", (line) => {
  const message = JSON.parse(line);
  if (message.method) check(message.method, /(Request|Notification)$/, message.params);
});

const answers = new Map();
const askSpec = (method) => (context) =>
  new Promise((resolve) => {
    const id = answers.size + 1;
    answers.set(id, resolve);
    context.signal.addEventListener("abort", () => tell({ method: "$/cancel_request", params: { requestId: id } }));
    tell({ id, method, params: context.params });
  });

await acp
  .client({ name: "spec" })
  .onNotification("session/update", ({ params }) => void tell({ method: "session/update", params }))
  .onRequest("session/request_permission", askSpec("session/request_permission"))
  .onRequest("elicitation/create", askSpec("elicitation/create"))
  .onRequest("fs/read_text_file", askSpec("fs/read_text_file"))
  .onRequest("fs/write_text_file", askSpec("fs/write_text_file"))
  .connectWith(acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (connection) => {
    for await (const line of createInterface(process.stdin)) {
      const { id, method, params, result } = JSON.parse(line);
      if (!method) {
        answers.get(id)(result ?? { outcome: { outcome: "cancelled" }, action: "cancel" });
      } else if (id === undefined) {
        await connection.notify(method, params);
      } else {
        connection.request(method, params).then(
          (answer) => {
            check(method, /Response$/, answer);
            tell({ id, result: answer });
          },
          ({ code, message }) => tell({ id, error: { code, message } }),
        );
      }
    }
    agent.stdin.end();
    await once(agent, "close");
  })
  .catch((error) => console.error(`the connection ended: ${error.message}`));
