// Runs `ceilnet explore` behind a proxy, which delays or fails the requests that a test selects.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, request as sendRequest } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";

export const CEILNET =
  process.env.CEILNET ?? join(import.meta.dirname, "../../../../target/debug/ceilnet");

export class TestServer {
  /** The `endpoint` and `body` of each API request so far. */
  requests = [];
  #interceptors = [];
  #process;
  #proxy = createServer((request, response) =>
    this.#handleRequest(request, response).catch(() => response.destroy()),
  );
  #upstream;

  async start(...commandArguments) {
    this.#process = spawn(CEILNET, ["explore", "--no-open", ...commandArguments], {
      stdio: ["ignore", "pipe", "ignore"],
    });
    await once(this.#process, "spawn");
    const [line] = await once(createInterface(this.#process.stdout), "line");
    this.#upstream = new URL(line);
    await once(this.#proxy.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#proxy.address().port}/${this.#upstream.search}`;
    return this;
  }

  stop() {
    this.#process.kill();
    this.#proxy.close();
    this.#proxy.closeAllConnections();
  }

  reset() {
    this.requests = [];
    this.#interceptors = [];
  }

  /**
   * Delays the requests to `endpoint` whose body contains `text`, until `release` is called.
   * `arrival` resolves at the first, and `closure` when its connection closes or it is answered.
   */
  holdRequests(endpoint, text = "") {
    const [arrival, closure, release] = Array.from({ length: 3 }, () => Promise.withResolvers());
    const intercept = (response) => {
      arrival.resolve();
      response.once("close", closure.resolve);
      return release.promise;
    };
    this.#interceptors.push({ endpoint, text, intercept });
    return { arrival: arrival.promise, closure: closure.promise, release: release.resolve };
  }

  /** Answers the next request to `endpoint` with `status` and the JSON `body`. */
  replaceResponse(endpoint, status, body) {
    const interceptor = {
      endpoint,
      text: "",
      intercept: (response) => {
        this.#removeInterceptor(interceptor);
        response
          .writeHead(status, { "content-type": "application/json" })
          .end(JSON.stringify(body));
      },
    };
    this.#interceptors.push(interceptor);
  }

  /** Closes the connection of each request to `endpoint`, until the returned function is called. */
  dropRequests(endpoint) {
    const interceptor = { endpoint, text: "", intercept: (response) => response.destroy() };
    this.#interceptors.push(interceptor);
    return () => this.#removeInterceptor(interceptor);
  }

  #removeInterceptor(interceptor) {
    this.#interceptors = this.#interceptors.filter((other) => other !== interceptor);
  }

  async #handleRequest(request, response) {
    const body = await buffer(request);
    const { pathname } = new URL(request.url, this.url);
    const endpoint = pathname.replace("/api/", "");
    if (request.method === "POST") this.requests.push({ endpoint, body: String(body) });
    await this.#interceptors
      .find((interceptor) => interceptor.endpoint === endpoint && body.includes(interceptor.text))
      ?.intercept(response);
    if (response.writableEnded || response.destroyed) return;

    const { host, origin } = this.#upstream;
    const options = { method: request.method, headers: { ...request.headers, host, origin } };
    const forwarded = sendRequest(new URL(pathname, origin), options).end(body);
    response.once("close", () => forwarded.destroy());
    const [upstreamResponse] = await once(forwarded, "response");
    let content = await buffer(upstreamResponse);
    const { "content-length": _, ...headers } = upstreamResponse.headers;
    // The binary embeds the page. This tests edits of its files without a rebuild.
    if (process.env.PAGE_FROM_DISK && request.method === "GET") {
      const name = pathname === "/" ? "index.html" : pathname;
      content = await readFile(join(import.meta.dirname, "../../page", name));
    }
    response.writeHead(upstreamResponse.statusCode, headers).end(content);
  }
}
