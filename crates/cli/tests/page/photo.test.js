import assert from "node:assert/strict";
import { describeInBrowsers } from "./browser.js";
import { writeImage } from "./images.js";

const [DARK, LIGHT] = [60, 200];
const toRgba = (gray) => [gray, gray, gray, 255];

/** Opens a 300 x 200 photo with a dark and a light half, and a white spot at (75, 100). */
async function openHalves(driver, directory, task) {
  await driver.openView("photo");
  const getValue = (x, y) => (Math.hypot(x - 75, y - 100) < 2 ? 255 : x < 150 ? DARK : LIGHT);
  await driver.click(`[value=${task}]`);
  await driver.chooseFiles("#file", writeImage(directory, "halves.pgm", [300, 200], getValue));
  await driver.waitForText("#pixels", "300 x 200 pixels");
}

async function paintOverSpot(driver) {
  await driver.drag("#paint", [0.2, 0.5], [0.3, 0.5]);
  await driver.waitForText("#remark", /filled in/);
}

async function downloadPixels(driver, points) {
  await driver.downloadFile("#download");
  return driver.readDownloadedPixels(points);
}

describeInBrowsers((test) => {
  test("an outdated result cannot be downloaded or continued from", async ({
    driver,
    server,
    directory,
  }) => {
    await openHalves(driver, directory, "inpaint");
    await paintOverSpot(driver);
    const inpainting = server.holdRequests("photo");
    await driver.drag("#paint", [0.7, 0.2], [0.8, 0.2]);
    await inpainting.arrival;
    await driver.click("#download");
    await driver.clickCancel();
    await inpainting.closure;
    await driver.waitForText(".notice span", "Cancelled. The dimmed results are outdated.");
    for (const button of ["#download", "#keep"]) {
      assert.equal(await driver.getAttribute(button, "aria-disabled"), "true");
      await driver.click(button);
    }
    inpainting.release();
    await driver.click("#photo .retry");
    assert.deepEqual(await downloadPixels(driver, [[75, 100]]), [toRgba(DARK)]);
    const exports = server.requests.filter(({ endpoint }) => endpoint === "export");
    const countStrokes = ({ body }) =>
      JSON.parse(body).photo.operations.map(({ strokes }) => strokes.length);
    assert.deepEqual(exports.map(countStrokes), [[2]]);
  });

  test("switching the task or adding noise loses nothing", async ({
    driver,
    server,
    directory,
  }) => {
    await openHalves(driver, directory, "inpaint");
    await paintOverSpot(driver);
    const result = await driver.getProperty("#after", "src");
    await driver.click("[value=segment]");
    await driver.waitForText("#remark", /at least two colours/);
    const reconnect = server.dropRequests("photo");
    await driver.click("[value=inpaint]");
    await driver.waitForText("#remark", /filled in/);
    reconnect();
    await driver.click("#spoil");
    await driver.waitForStatus("current");
    await driver.waitForText("#remark", /filled in/);
    assert.notEqual(await driver.getProperty("#after", "src"), result);
    await driver.pressKeys("Control", "z");
    await driver.waitForValue(() => driver.getProperty("#after", "src"), result);
    await driver.pressKeys("Control", "z");
    await driver.waitForText("#remark", /Paint over/);
    assert.equal(await driver.asksBeforeUnload(), true);
  });

  test("continuing from a result uploads nothing, unless the server asks", async ({
    driver,
    server,
    directory,
  }) => {
    await openHalves(driver, directory, "inpaint");
    await paintOverSpot(driver);
    const result = await driver.getProperty("#after", "src");
    server.reset();
    await driver.click("#keep");
    await driver.waitForText("#remark", /Paint over/);
    assert.equal(await driver.getProperty("#before", "src"), result);
    assert.ok(server.requests.every(({ body }) => body.length < 1000));

    server.replaceResponse("photo", 400, { error: "evicted", details: { needs_upload: true } });
    await paintOverSpot(driver);
    assert.equal(server.requests.filter(({ endpoint }) => endpoint === "upload").length, 1);
  });

  test("segmentation uses the painted labels, and has four downloads", async ({
    driver,
    directory,
  }) => {
    await openHalves(driver, directory, "segment");
    await driver.drag("#paint", [0.1, 0.2], [0.1, 0.8]);
    await driver.click("[aria-label=green]");
    await driver.drag("#paint", [0.9, 0.2], [0.9, 0.8]);
    await driver.click("[aria-label=yellow]");
    await driver.drag("#paint", [0.9, 0.2], [0.9, 0.75]);
    await driver.waitForText("#remark", "3 regions");
    await driver.drag("#paint", [0.9, 0.7], [0.9, 0.9]);
    await driver.waitForText("#remark", "2 regions");

    await driver.setValue("#region", "#f0e442");
    const expectedPixels = {
      cutout: [[0, 0, 0, 0], toRgba(LIGHT)],
      mask: [toRgba(0), toRgba(255)],
      overlay: [
        [36, 81, 107, 255],
        [216, 211, 146, 255],
      ],
      labels: [
        [0, 114, 178, 255],
        [240, 228, 66, 255],
      ],
    };
    for (const [output, expected] of Object.entries(expectedPixels)) {
      await driver.setValue("#output", output);
      assert.equal((await driver.downloadFile("#download")).name, `halves-${output}.png`);
      assert.deepEqual(
        await driver.readDownloadedPixels([
          [100, 20],
          [200, 20],
        ]),
        expected,
      );
    }
  });

  test("the keyboard paints and erases", async ({ driver, directory }) => {
    await openHalves(driver, directory, "inpaint");
    await driver.page.focus("#paint");
    await driver.pressKeys(" ", "ArrowLeft");
    await driver.waitForText("#remark", /filled in/);
    await driver.click("[value=eraser]");
    await driver.page.focus("#paint");
    await driver.pressKeys(" ", "ArrowRight");
    await driver.waitForText("#remark", /Paint over/);
  });

  test("a large photo zooms and pans in both panes, down to a one-pixel brush", async ({
    driver,
    directory,
  }) => {
    await driver.openView("photo");
    await driver.click("[value=inpaint]");
    const getValue = (x, y) => (y === 500 && (x === 750 || x === 751) ? 255 : DARK);
    await driver.chooseFiles("#file", writeImage(directory, "large.pgm", [1501, 1001], getValue));
    await driver.waitForText("#pixels", "1501 x 1001 pixels");
    await driver.page.focus("#photo .frame");
    for (let step = 0; step < 12; step++) await driver.pressKeys("=");
    await driver.waitForText("#photo-zoom .scale", "3200%");
    await driver.setValue("#size", "1");
    await driver.click("#paint");
    assert.equal(Math.round((await driver.getBox("#paint + .tip")).width), 32);
    const [painted, neighbor] = await downloadPixels(driver, [
      [750, 500],
      [751, 500],
    ]);
    assert.ok(painted[0] < 200 && neighbor[0] === 255, `${painted} ${neighbor}`);

    const measureDetails = (images) =>
      images.map(({ width, naturalWidth }) => Math.round(width / naturalWidth));
    await driver.waitForValue(() => driver.page.$$eval(".detail", measureDetails), [32, 32]);
    const getOffsets = () =>
      driver.page.$$eval("#photo .content", (nodes) => nodes.map((node) => node.offsetLeft));
    const [initialOffset] = await getOffsets();
    await driver.drag("#photo section + section .frame", [0.2, 0.5], [0.8, 0.5]);
    const [beforeOffset, afterOffset] = await getOffsets();
    assert.ok(beforeOffset === afterOffset && beforeOffset > initialOffset + 200);
  });
});
