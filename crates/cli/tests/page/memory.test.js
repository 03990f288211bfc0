import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describeInBrowsers } from "./browser.js";
import { createNoise, writeImage } from "./images.js";
import { CEILNET, TestServer } from "./server.js";

const NAMES = "#patterns .pick";
const VERDICT = ".lane .verdict";
const selectForget = (name) => `[aria-label="Forget ${name}"]`;
const selectPick = (name) => `[title="Use ${name} as the cue"]`;
const writeNoise = (directory, name, seed) =>
  writeImage(directory, `${name}.pgm`, [9, 7], createNoise(seed));

/** Returns the text of `ceilnet info` for the memory that the page downloads. */
async function describeDownload(driver, directory) {
  const path = join(directory, "download.ceil");
  writeFileSync(path, (await driver.downloadFile(".lane .save")).content);
  return execFileSync(CEILNET, ["info", path], { encoding: "utf8" });
}

function readCue(driver) {
  return driver.page.$eval("#cue", (cue) => cue.toDataURL());
}

describeInBrowsers((test) => {
  test("keys step through and play a recall", async ({ driver }) => {
    await driver.openView();
    await driver.waitForText(VERDICT, "Recalled A");
    await driver.pressKeys(",");
    await driver.waitForText(VERDICT, "Recalling…");
    await driver.pressKeys("p");
    await driver.waitForText(VERDICT, "Recalled A");
  });

  test("a failed recall is explained above the fold", async ({ driver }) => {
    await driver.openView();
    await driver.setValue("#set", "letters");
    await driver.setValue("#noise", "0");
    await driver.click("#compare");
    await driver.waitForText(VERDICT, /^Recalled A\|Spurious \(nearest: /);
    await driver.waitForText(".lane + .lane .finding", /correlated.*never stored/s);
    await driver.page.evaluate(() => scrollTo(0, 0));
    assert.ok((await driver.getBox(".lane + .lane .finding")).bottom < 800);
  });

  test("a cancelled or failed rule change restores the menu", async ({
    driver,
    server,
    directory,
  }) => {
    await driver.openView();
    const training = server.holdRequests("memory", "margin");
    await driver.setValue(".rule", "margin");
    await training.arrival;
    assert.equal(await driver.getAttribute(".lane .save", "aria-disabled"), "true");
    await driver.clickCancel();
    await training.closure;
    await driver.waitForStatus("current");
    assert.equal(await driver.getProperty(".rule", "value"), "projection");

    server.replaceResponse("memory", 400, { error: "training failed" });
    await driver.setValue(".rule", "storkey");
    await driver.waitForText("#message span", "training failed");
    assert.equal(await driver.getProperty(".rule", "value"), "projection");
    assert.match(await describeDownload(driver, directory), /projection/);
  });

  test("a later choice of rule does not wait for a slow one", async ({ driver, server }) => {
    await driver.openView();
    const training = server.holdRequests("memory", "margin");
    await driver.setValue(".rule", "margin");
    await training.arrival;
    await driver.setValue(".rule", "hebb");
    await driver.waitForStatus("current");
    assert.equal(await driver.getProperty(".rule", "value"), "hebb");
  });

  test("a failed or cancelled first request can be retried", async ({ driver, server }) => {
    const reconnect = server.dropRequests("start");
    await driver.page.goto(driver.url);
    await driver.waitForText(".notice span", /doesn't answer/);
    reconnect();
    const training = server.holdRequests("memory");
    await driver.click("#memory .retry");
    await training.arrival;
    await driver.pressKeys("Escape");
    await driver.waitForText(".notice span", "Cancelled.");
    training.release();
    await driver.click("#memory .retry");
    await driver.waitForText(VERDICT, "Recalled A");
  });

  test("a script error is reported as one", async ({ driver, server }) => {
    await driver.openView();
    server.replaceResponse("recall", 200, {});
    await driver.setValue("#noise", "0.1");
    await driver.waitForText(".notice span", /^Script error in the page: TypeError/);
  });

  test("files that are added while others load are all stored", async ({
    driver,
    server,
    directory,
  }) => {
    await driver.openView();
    const markup = "<img src=x onerror=throw(1)>";
    const paths = ["one", "two", markup].map((name, seed) => writeNoise(directory, name, seed));
    const invalidPath = join(directory, "notes.png");
    writeFileSync(invalidPath, "words");
    const conversion = server.holdRequests("patterns");
    await driver.chooseFiles("#files", paths[0], invalidPath, paths[1]);
    await conversion.arrival;
    await driver.chooseFiles("#files", paths[2]);
    conversion.release();
    await driver.waitForText(VERDICT, `Recalled ${markup}`);
    assert.deepEqual((await driver.getTexts(NAMES)).slice(8), ["one", "two", markup]);
    await driver.waitForText("#message span", /^notes.png: .* PNG, JPEG, TIFF/);
  });

  test("changing the set while a photo trains keeps both sets", async ({
    driver,
    server,
    directory,
  }) => {
    await driver.openView();
    await driver.click("#store");
    const training = server.holdRequests("memory", "upload");
    await driver.chooseFiles("#files", writeNoise(directory, "upload", 1));
    await training.arrival;
    await driver.setValue("#set", "few");
    training.release();
    await driver.waitForStatus("current");
    await driver.waitForText(NAMES, "A|C|E|T|X|drawing");
    await driver.setValue("#set", "photos");
    await driver.waitForText(NAMES, /^astronaut.*gravel\|upload$/);
  });

  test("a stroke during a cancelled training is kept, and can be undone", async ({
    driver,
    server,
  }) => {
    await driver.openView();
    const originalCue = await readCue(driver);
    const training = server.holdRequests("memory");
    await driver.setValue(".rule", "margin");
    await training.arrival;
    await driver.drag("#cue", [0.05, 0.05], [0.95, 0.05]);
    const paintedCue = await readCue(driver);
    await driver.clickCancel();
    await driver.waitForStatus("current");
    assert.notEqual(paintedCue, originalCue);
    assert.equal(await readCue(driver), paintedCue);
    await driver.pressKeys("Control", "z");
    await driver.waitForValue(() => readCue(driver), originalCue);
  });

  test("a drawing on the letters keeps its shape whatever the colour", async ({ driver }) => {
    await driver.openView();
    await driver.setValue("#ink", "#0000ff");
    await driver.setValue("#set", "empty");
    await driver.waitForText("#count", "No patterns yet");
    await driver.drag("#cue", [0.05, 0.25], [0.95, 0.25]);
    await driver.click("#store");
    await driver.waitForText(NAMES, "drawing");
    const whiteIndices = await driver.page.$eval("#patterns img", async (image) => {
      await image.decode();
      const context = new OffscreenCanvas(10, 10).getContext("2d");
      context.drawImage(image, 0, 0);
      const { data } = context.getImageData(0, 0, 10, 10);
      return [...Array(100).keys()].filter((index) => data[4 * index]);
    });
    assert.deepEqual(whiteIndices, [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]);
  });

  test("a double click forgets one pattern, which undo restores", async ({ driver }) => {
    await driver.openView();
    await driver.page.mouse.move(...(await driver.locatePoint(selectForget("A"), [0.5, 0.5])));
    await driver.page.mouse.down();
    await driver.page.mouse.up();
    await driver.waitForText(NAMES, "C|E|T|X");
    // A real second click would have to arrive within the system's double-click time.
    await driver.page.$eval(selectForget("C"), (button) =>
      button.dispatchEvent(new MouseEvent("click", { detail: 2 })),
    );
    await driver.pressKeys("Control", "z");
    await driver.waitForText(NAMES, "A|C|E|T|X");
    await driver.click("#memory .redo");
    await driver.waitForText(NAMES, "C|E|T|X");
  });

  test("removals during a slow training are all applied", async ({ driver, server }) => {
    await driver.openView();
    const training = server.holdRequests("memory");
    for (const name of "ACE") await driver.click(selectForget(name));
    training.release();
    await driver.waitForText(NAMES, "T|X");
  });

  test("a click that spans the end of a training is applied", async ({ driver, server }) => {
    await driver.openView();
    const training = server.holdRequests("memory");
    await driver.page.focus(selectForget("X"));
    await driver.pressKeys("Enter");
    await driver.page.mouse.move(...(await driver.locatePoint(selectForget("A"), [0.5, 0.5])));
    await driver.page.mouse.down();
    training.release();
    await driver.waitForText(NAMES, "A|C|E|T");
    await driver.page.mouse.up();
    await driver.waitForText(NAMES, "C|E|T");
  });

  test("a reload or Back keeps the view, patterns and sliders", async ({ driver }) => {
    await driver.openView();
    await driver.click(selectForget("C"));
    await driver.setValue("#noise", "0.8");
    await driver.waitForStatus("current");
    await driver.selectTab("network");
    await driver.waitForStatus("current");
    assert.equal(await driver.asksBeforeUnload(), false);
    await driver.page.reload();
    await driver.waitForText("#outcome", /fixed point/);
    await driver.selectTab("memory");
    await driver.waitForText(NAMES, "A|E|T|X");
    await driver.page.goto(new URL("style.css", driver.url).href);
    await driver.page.goBack();
    await driver.waitForText("#noise + output", "0.8");
    assert.equal(await driver.getProperty("#noise", "value"), "0.8");
  });

  test("retraining keeps the focus, and an invalid K is refused", async ({ driver, directory }) => {
    await driver.openView();
    await driver.page.focus(selectForget("C"));
    await driver.pressKeys("Enter");
    await driver.waitForText(NAMES, "A|E|T|X");
    assert.ok(await driver.hasFocus(selectForget("E")));
    await driver.setValue("#set", "photos");
    await driver.waitForStatus("current");
    await driver.typeText(".k", "3\n");
    await driver.waitForStatus("current");
    assert.ok(await driver.hasFocus(".k"));
    await driver.typeText(".k", "0\n");
    await driver.waitForText("#message span", /^K must be an integer from 1 to 65535/);
    assert.equal(await driver.getProperty(".k", "value"), "3");
    assert.match(await describeDownload(driver, directory), / 4 levels/);
  });

  test("a recall at a temperature names the nearest pattern until it melts", async ({ driver }) => {
    await driver.openView();
    // In this order, the first removal does not move the second button.
    for (const name of "XE") await driver.click(selectForget(name));
    await driver.waitForText(NAMES, "A|C|T");
    await driver.setValue(".rule", "hebb");
    await driver.setValue("#noise", "0.2");
    for (const temperature of ["0.45", "0.6", "0.8"]) {
      await driver.setValue("#temperature", temperature);
      await driver.waitForStatus("current");
      await driver.waitForText(VERDICT, /^Near A, overlap 0\.\d\d$/);
    }
    await driver.setValue("#temperature", "1.5");
    await driver.waitForText(VERDICT, /^No pattern is retrieved/);
  });

  test("a mixture, a negative and a file can be the cue", async ({ driver, directory }) => {
    await driver.openView();
    await driver.setValue("#set", "empty_large");
    await driver.setValue("#noise", "0");
    await driver.waitForText("#count", "No patterns yet");
    await driver.click("#random");
    await driver.waitForText(VERDICT, "Recalled R1");
    await driver.click("#negative");
    await driver.waitForText(VERDICT, "The negative of R1");
    await driver.click("#mix");
    for (const name of ["R1", "R2"]) await driver.click(selectPick(name));
    await driver.waitForText("#cue-ties", /tie at \d{3} values/);
    await driver.click(selectPick("R3"));
    await driver.waitForStatus("current");
    await driver.waitForText(VERDICT, /^Spurious \(nearest: R[123], overlap 0\.5\d\)$/);

    await driver.setValue("#temperature", "0.15");
    await driver.waitForText(VERDICT, /^A spurious mixture/);
    await driver.setValue("#temperature", "0");

    const image = await driver.getProperty(`${selectPick("R5")} img`, "src");
    const path = join(directory, "cue.png");
    writeFileSync(path, Buffer.from(image.split(",")[1], "base64"));
    await driver.chooseFiles("#cue-file", path);
    await driver.waitForText(VERDICT, "Recalled R5");
    assert.equal((await driver.getTexts(NAMES)).length, 5);
  });

  test("a user's memory opens, and its patterns after the 60th can be picked", async ({
    driver,
    directory,
  }) => {
    const paths = Array.from({ length: 70 }, (_, index) =>
      writeNoise(directory, `p${index}`, index),
    );
    const path = join(directory, "user.ceil");
    execFileSync(CEILNET, ["store", ...paths, "-o", path], { stdio: "ignore" });
    const server = await new TestServer().start(path);
    try {
      await driver.page.goto(server.url);
      assert.deepEqual((await driver.downloadFile(".lane .save")).content, readFileSync(path));
      await driver.click("#next");
      await driver.waitForText(NAMES, /^p60\|.*p69$/);
      await driver.click(selectPick("p65"));
      await driver.waitForText(VERDICT, "Recalled p65");
    } finally {
      server.stop();
    }
  });

  test("every view fits a 390 px screen", async ({ driver, server }) => {
    await driver.page.setViewport({ width: 390, height: 800 });
    await driver.openView();
    const training = server.holdRequests("memory");
    await driver.click("#compare");
    await driver.waitForText("#cancel", "Cancel");
    assert.ok((await driver.getBox("#cancel")).right <= 390);
    training.release();
    await driver.waitForStatus("current");
    assert.ok((await driver.getBox(".lane")).bottom <= (await driver.getBox(".lane + .lane")).top);
    for (const view of ["memory", "network", "photo"]) {
      await driver.selectTab(view);
      await driver.waitForStatus("current");
      assert.ok((await driver.getProperty("html", "scrollWidth")) <= 390, view);
    }
  });
});
