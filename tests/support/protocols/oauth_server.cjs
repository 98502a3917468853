// An MCP server behind the SDK's authorization server, each on its own port. Its argument is the SDKs' directory.
const { once } = require("node:events");
const { createRequire } = require("node:module");

const load = createRequire(`${process.argv[2]}/`);
const loadSdk = (path) => load(`@modelcontextprotocol/sdk/${path}.js`);
const express = load("express");
const { DemoInMemoryAuthProvider } = loadSdk("examples/server/demoInMemoryOAuthProvider");
const { McpServer } = loadSdk("server/mcp");
const { StreamableHTTPServerTransport } = loadSdk("server/streamableHttp");
const { requireBearerAuth } = loadSdk("server/auth/middleware/bearerAuth");
const routers = loadSdk("server/auth/router");

async function startApp() {
  const app = express();
  const listener = app.listen(0, "127.0.0.1");
  await once(listener, "listening");
  return [app, new URL(`http://127.0.0.1:${listener.address().port}`)];
}

async function main() {
  const [authApp, issuerUrl] = await startApp();
  const [mcpApp, origin] = await startApp();
  const resourceServerUrl = new URL("/mcp", origin);
  const provider = new DemoInMemoryAuthProvider((resource) => resource?.href === resourceServerUrl.href);
  const options = { provider, issuerUrl, resourceServerUrl, scopesSupported: ["read", "write"] };
  authApp.use(routers.mcpAuthRouter(options));
  mcpApp.use(routers.mcpAuthMetadataRouter({ ...options, oauthMetadata: routers.createOAuthMetadata(options) }));

  const authorize = (request, response, next) =>
    requireBearerAuth({
      verifier: provider,
      requiredScopes: [request.body?.params?.name === "publish" ? "write" : "read"],
      resourceMetadataUrl: routers.getOAuthProtectedResourceMetadataUrl(resourceServerUrl),
    })(request, response, next);
  mcpApp.post("/mcp", express.json(), authorize, async (request, response) => {
    const server = new McpServer({ name: "protected", version: "1" });
    for (const name of ["inspect", "publish"]) {
      server.registerTool(name, {}, ({ authInfo }) => ({
        content: [{ type: "text", text: `${authInfo.scopes.join(" ")} with ${authInfo.token}` }],
      }));
    }
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await server.connect(transport);
    await transport.handleRequest(request, response, request.body);
  });
  console.log(`port ${origin.port}`);
}

main();
