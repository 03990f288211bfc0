// Runs tests in each installed browser, and drives the page as a user does.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after, before, describe, it } from "node:test";
import { isDeepStrictEqual } from "node:util";
import puppeteer from "puppeteer-core";
import { TestServer } from "./server.js";

/** Milliseconds after which a condition that is still false fails its test. */
const TIMEOUT = 30_000;
const BROWSERS = {
  Chromium: {
    commands: ["chromium", "chromium-browser", "google-chrome"],
    // Chromium's sandbox does not start as root.
    options: { browser: "chrome", args: process.getuid?.() === 0 ? ["--no-sandbox"] : [] },
  },
  Firefox: { commands: ["firefox-esr", "firefox"], options: { browser: "firefox" } },
};

/** Returns undefined if the browser is not on the PATH. */
function findExecutable(browserName) {
  const directories = process.env.PATH.split(delimiter);
  return BROWSERS[browserName].commands
    .flatMap((command) => directories.map((directory) => join(directory, command)))
    .find(existsSync);
}

export function launchBrowser(browserName) {
  const executablePath = findExecutable(browserName);
  return puppeteer.launch({ ...BROWSERS[browserName].options, executablePath });
}

/**
 * Calls `defineTests(test)` for each browser. `test(name, body)` gives `body` a `driver` with an empty
 * session, the `server` and a temporary `directory`, and fails on an uncaught script error.
 */
export function describeInBrowsers(defineTests) {
  for (const browserName of Object.keys(BROWSERS)) {
    const skip = !findExecutable(browserName) && `${browserName} is not on the PATH`;
    describe(browserName, { skip }, () => {
      let browser, server, directory, driver;
      const errors = [];
      before(async () => {
        directory = mkdtempSync(join(tmpdir(), "ceilnet-page-"));
        server = await new TestServer().start();
        browser = await launchBrowser(browserName);
        // Opening a tab takes longer than most tests, so they share one.
        driver = await Driver.create(await browser.newPage(), server.url);
        driver.page.on("pageerror", (error) => errors.push(error));
      });
      after(async () => {
        await browser?.close();
        server?.stop();
        rmSync(directory, { recursive: true });
      });
      defineTests((name, body) =>
        it(`${name} (${browserName})`, { timeout: 4 * TIMEOUT }, async () => {
          await driver.resetTab();
          server.reset();
          errors.length = 0;
          await body({ driver, server, directory });
          assert.deepEqual(errors, []);
        }),
      );
    });
  }
}

/** Runs in the page, before its scripts. */
function instrumentPage() {
  // Skip the playback of each recall, as for a user who prefers reduced motion.
  const matchQuery = matchMedia;
  globalThis.matchMedia = (query) => matchQuery(query.includes("reduced-motion") ? "all" : query);
  // Record downloads, and save none.
  const blobs = new Map();
  const createUrl = URL.createObjectURL;
  URL.createObjectURL = (blob) => {
    const url = createUrl(blob);
    blobs.set(url, blob);
    return url;
  };
  globalThis.downloads = [];
  HTMLAnchorElement.prototype.click = function () {
    downloads.push({ name: this.download, blob: blobs.get(this.href) });
  };
}

export class Driver {
  static async create(page, url) {
    page.on("dialog", (dialog) => dialog.accept());
    await page.evaluateOnNewDocument(instrumentPage);
    return Object.assign(new Driver(), { page, url });
  }

  /** Leaves the page, and discards what it saved. */
  async resetTab() {
    await this.page.goto(new URL("style.css", this.url).href);
    await this.page.evaluate(() => sessionStorage.clear());
    await this.page.setViewport({ width: 1280, height: 800 });
  }

  /** Loads the page, and waits for the first result of `view`. */
  async openView(view = "memory") {
    // Starting as a reload does saves loading the Memory view first.
    const name = `${new URL(this.url).searchParams.get("key")}:tab`;
    const tabIndex = ["memory", "network", "photo"].indexOf(view);
    await this.page.evaluate((name, value) => sessionStorage.setItem(name, value), name, tabIndex);
    await this.page.goto(this.url);
    await this.waitForStatus("current");
  }

  selectTab(view) {
    return this.click(`[aria-controls=${view}]`);
  }

  /** Repeats `getValue`, once for each animation frame, until it equals or matches `expected`. */
  async waitForValue(getValue, expected) {
    const deadline = Date.now() + TIMEOUT;
    for (;;) {
      const value = await getValue();
      const isPattern = expected instanceof RegExp;
      if (isPattern ? expected.test(value) : isDeepStrictEqual(value, expected)) return;
      if (Date.now() > deadline) assert.fail(`expected ${expected}, got ${JSON.stringify(value)}`);
      await this.page.evaluate(() => new Promise(requestAnimationFrame));
    }
  }

  /** Waits until the result of the visible view is "current", "pending" or "outdated". */
  waitForStatus(status) {
    const getStatus = () => this.getAttribute("main:not([hidden])", "data-status");
    return this.waitForValue(getStatus, status);
  }

  waitForText(selector, expected) {
    return this.waitForValue(async () => (await this.getTexts(selector)).join("|"), expected);
  }

  /** Returns the text of each visible element that matches `selector`. */
  getTexts(selector) {
    return this.page.evaluate(
      (selector) =>
        [...document.querySelectorAll(selector)]
          .filter((node) => node.checkVisibility())
          .map((node) => node.textContent),
      selector,
    );
  }

  getProperty(selector, name) {
    const read = (selector, name) => document.querySelector(selector)[name];
    return this.page.evaluate(read, selector, name);
  }

  getAttribute(selector, name) {
    const read = (selector, name) => document.querySelector(selector)?.getAttribute(name);
    return this.page.evaluate(read, selector, name);
  }

  getBox(selector) {
    const read = (selector) => document.querySelector(selector).getBoundingClientRect().toJSON();
    return this.page.evaluate(read, selector);
  }

  hasFocus(selector) {
    return this.page.evaluate((selector) => document.activeElement.matches(selector), selector);
  }

  async click(selector, options) {
    await this.page.mouse.click(...(await this.locatePoint(selector, [0.5, 0.5])), options);
  }

  /** Scrolls to an element, and returns the point at the fractions `x` and `y` of its size. */
  async locatePoint(selector, [x, y]) {
    const scroll = (selector) =>
      document.querySelector(selector).scrollIntoView({ block: "center" });
    await this.page.evaluate(scroll, selector);
    const { left, top, width, height } = await this.getBox(selector);
    assert.ok(width > 0, `${selector} is hidden`);
    return [left + x * width, top + y * height];
  }

  async drag(selector, start, end) {
    await this.page.mouse.move(...(await this.locatePoint(selector, start)));
    await this.page.mouse.down();
    await this.page.mouse.move(...(await this.locatePoint(selector, end)));
    await this.page.mouse.up();
  }

  /** Sets a menu or a slider. */
  setValue(selector, value) {
    const set = (selector, value) => {
      const control = Object.assign(document.querySelector(selector), { value });
      for (const type of ["input", "change"]) control.dispatchEvent(new Event(type));
    };
    return this.page.evaluate(set, selector, value);
  }

  /** Types `text` over the content of a field. */
  async typeText(selector, text) {
    await this.click(selector);
    await this.pressKeys("Control", "a");
    await this.page.keyboard.type(text);
  }

  /** Presses `keys` together. */
  async pressKeys(...keys) {
    for (const key of keys) await this.page.keyboard.down(key);
    for (const key of keys.toReversed()) await this.page.keyboard.up(key);
  }

  async chooseFiles(selector, ...paths) {
    await (await this.page.$(selector)).uploadFile(...paths);
  }

  /** Waits until a job has run long enough to show Cancel, and clicks that. */
  async clickCancel() {
    await this.waitForText("#cancel", "Cancel");
    await this.click("#cancel");
  }

  countDownloads() {
    return this.page.evaluate(() => downloads.length);
  }

  /** Clicks a button once the result is current, and returns the file's `name` and `content`. */
  async downloadFile(selector) {
    await this.waitForStatus("current");
    const count = await this.countDownloads();
    await this.click(selector);
    await this.waitForValue(() => this.countDownloads(), count + 1);
    const [name, base64] = await this.page.evaluate(async () => {
      const { name, blob } = downloads.at(-1);
      return [name, (await blob.bytes()).toBase64()];
    });
    return { name, content: Buffer.from(base64, "base64") };
  }

  /** Returns the RGBA values at `points` of the image that was downloaded last. */
  readDownloadedPixels(points) {
    return this.page.evaluate(async (points) => {
      const image = await createImageBitmap(downloads.at(-1).blob);
      const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
      context.drawImage(image, 0, 0);
      return points.map(([x, y]) => [...context.getImageData(x, y, 1, 1).data]);
    }, points);
  }

  /** Returns whether the page would ask before it is reloaded. */
  asksBeforeUnload() {
    return this.page.evaluate(
      () => !dispatchEvent(new Event("beforeunload", { cancelable: true })),
    );
  }
}
