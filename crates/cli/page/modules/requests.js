// Requests to the server: cancellation, caching, progress and error messages.

import { $ } from "../common.js";

/**
 * Posts `body` to an API endpoint, and resolves to the response's JSON or file. With `isCached`, a
 * recent response to the same request is reused.
 * @typedef {(endpoint: string, body?: object, options?: {isCached?: boolean}) => Promise<unknown>} Call
 */

/** Number of responses that are cached. */
const CACHE_CAPACITY = 24;
/** Milliseconds for which a job runs before the progress bar appears. */
const PROGRESS_DELAY = 300;
/** Milliseconds between requests for a job's progress. */
const PROGRESS_INTERVAL = 200;

export const accessKey = new URLSearchParams(location.search).get("key") ?? "";
/** @type {Map<string, unknown>} Responses by request, least recently used first. */
const responseCache = new Map();
/** @type {Set<Job>} The jobs that are queued or running, oldest first. */
const activeJobs = new Set();

/** An error response. Its `name` stays "Error", as that of every message for the user does. */
export class ServerError extends Error {
  /**
   * @param {string} message
   * @param {Record<string, unknown>} details What the page needs to act on the error.
   */
  constructor(message, details) {
    super(message);
    this.details = details;
  }
}

class ConnectionError extends Error {
  name = "ConnectionError";
}

/** A group of requests that are cancelled together. */
export class Job {
  id = crypto.randomUUID();
  creationTime = performance.now();
  #controller = new AbortController();

  constructor() {
    activeJobs.add(this);
  }

  cancel() {
    this.#controller.abort();
  }

  /**
   * Runs `work`, once for each job.
   * @param {(call: Call) => unknown} work
   * @returns {Promise<{errorMessage: string} | null>} Null on success. The message is empty if the
   *   job was cancelled.
   */
  async run(work) {
    try {
      await work(this.#call.bind(this));
      return null;
    } catch (error) {
      return { errorMessage: describeError(error) };
    } finally {
      activeJobs.delete(this);
      if (!activeJobs.size) $("#busy").hidden = true;
    }
  }

  /**
   * @param {string} endpoint
   * @param {object} body
   */
  async #call(endpoint, body = {}, { isCached = false } = {}) {
    const json = JSON.stringify(body);
    const post = () => postRequest(endpoint, this.id, json, this.#controller.signal);
    if (!isCached) return post();
    const key = endpoint + json;
    const response = responseCache.get(key) ?? (await post());
    responseCache.delete(key);
    responseCache.set(key, response);
    const [oldestKey] = responseCache.keys();
    if (responseCache.size > CACHE_CAPACITY) responseCache.delete(oldestKey);
    return response;
  }
}

export function cancelJobs() {
  for (const job of activeJobs) job.cancel();
}

/**
 * Returns the message for the user, which is empty for a cancellation.
 * @param {unknown} error
 */
export function describeError(error) {
  if (error instanceof Error) {
    if (error.name === "AbortError") return "";
    if (error.name === "Error" || error instanceof ConnectionError) return error.message;
  }
  console.error(error);
  return `Script error in the page: ${error}`;
}

/**
 * Resolves to the JSON or the file at `url`.
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<unknown>}
 */
export async function fetchContent(url, options = {}) {
  let response;
  let content;
  try {
    response = await fetch(url, options);
    const isJson = response.headers.get("content-type") === "application/json";
    content = await (isJson ? response.json() : response.blob());
  } catch (cause) {
    options.signal?.throwIfAborted();
    const message = "ceilnet doesn't answer. Is `ceilnet explore` still running?";
    throw new ConnectionError(message, { cause });
  }
  if (response.ok) return content;
  const message = content.error ?? `the server responded with status ${response.status}`;
  throw new ServerError(message, content.details ?? {});
}

/**
 * @param {string} endpoint
 * @param {string} jobId
 * @param {string} [body]
 * @param {AbortSignal} [signal]
 */
function postRequest(endpoint, jobId, body, signal) {
  const headers = { "x-key": accessKey, "x-job": jobId };
  return fetchContent(`api/${endpoint}`, { method: "POST", headers, body, signal });
}

/** Shows the progress of the oldest job, and schedules the next update. */
async function pollProgress() {
  const [job] = activeJobs;
  const isSlow = job && performance.now() - job.creationTime > PROGRESS_DELAY;
  $("#busy").hidden = !isSlow;
  if (isSlow) {
    // The job itself reports a lost connection.
    const response = await postRequest("progress", job.id).catch(() => ({}));
    const { share } = /** @type {{share?: number}} */ (response);
    if (share) $("#busy progress").setAttribute("value", String(share));
    else $("#busy progress").removeAttribute("value");
  }
  setTimeout(pollProgress, PROGRESS_INTERVAL);
}

pollProgress();
