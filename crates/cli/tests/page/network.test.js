import assert from "node:assert/strict";
import { describeInBrowsers } from "./browser.js";

const selectCell = (name, row, column) => `[aria-label="${name}, row ${row}, column ${column}"]`;

function listLabels(driver, selector) {
  return driver.page.$$eval(selector, (inputs) => inputs.map((input) => input.ariaLabel));
}

describeInBrowsers((test) => {
  test("Experiment 1 converges asynchronously and cycles synchronously", async ({ driver }) => {
    await driver.openView("network");
    await driver.waitForText("#steps tr:last-child td", "1|2|2|0|-10.9");
    assert.equal((await driver.getTexts("#staircases img")).length, 3);
    await driver.setValue("#schedule", "sync");
    await driver.waitForText("#outcome", /period 2/);
    await driver.waitForText("#attractors strong", /^Cycle of period 2 \(0, 2, 0\) → \(2, 0, 0\)/);
    await driver.click("#second");
    await driver.waitForText(
      "#attractors li",
      /^Cycle of period 2 .*: this run\|Fixed point \(1, 0\), basin of 4 states\|.*1 state$/,
    );
  });

  test("an invalid cell is marked, and outdates the results", async ({ driver }) => {
    await driver.openView("network");
    await driver.typeText(selectCell("Θ", 1, 1), "0,9");
    await driver.typeText(selectCell("W", 1, 2), "1");
    await driver.typeText(selectCell("Start", 1, 3), "5");
    await driver.waitForStatus("outdated");
    await driver.waitForText(".notice span", /"0,9" is not a number/);
    const invalidLabels = ["Θ, row 1, column 1", "Start, row 1, column 3"];
    assert.deepEqual(await listLabels(driver, "[aria-invalid]"), invalidLabels);
    const getOpacity = (node) => getComputedStyle(node.closest(".result")).opacity;
    await driver.waitForValue(() => driver.page.$eval("#theorem", getOpacity), "0.35");

    await driver.typeText(selectCell("Θ", 1, 1), "0.9");
    await driver.typeText(selectCell("Start", 1, 3), "2");
    await driver.waitForText("#theorem", /don't hold/);
    assert.deepEqual(await listLabels(driver, "[aria-invalid]"), []);
  });

  test("a slow result of earlier weights is never shown", async ({ driver, server }) => {
    await driver.openView("network");
    const run = server.holdRequests("network", '"7"');
    await driver.typeText(selectCell("W", 1, 2), "7");
    await run.arrival;
    await driver.waitForStatus("pending");
    await driver.typeText(selectCell("W", 1, 2), "3");
    await run.closure;
    await driver.waitForStatus("current");
    await driver.waitForText("#theorem", /conditions hold/);
  });

  test("an invalid size is refused, and a valid one keeps the focus", async ({ driver }) => {
    await driver.openView("network");
    await driver.typeText("#n", "7\n");
    await driver.waitForText("#message span", /neurons must be an integer from 1 to 6, got "7"/);
    assert.equal(await driver.getProperty("#n", "value"), "3");
    await driver.typeText("#n", "4");
    await driver.click(selectCell("W", 1, 1));
    await driver.waitForText("#steps th", "Sweep|x₁|x₂|x₃|x₄|Energy");
    assert.ok(await driver.hasFocus(selectCell("W", 1, 1)));
    // The new neuron's field and thresholds are all 0.
    await driver.waitForText("#steps tr:last-child td", "1|2|2|0|0*|-10.9");
    await driver.waitForText("#ties", /A tie/);
  });

  test("a violation is numbered from 1 and highlighted, and symmetry is restored", async ({
    driver,
  }) => {
    await driver.openView("network");
    await driver.typeText(selectCell("W", 2, 2), "-1");
    await driver.waitForText("#theorem", /\(in W, row 2, column 2 is negative\)/);
    assert.deepEqual(await listLabels(driver, "[data-violation]"), ["W, row 2, column 2"]);
    await driver.typeText(selectCell("W", 2, 2), "0");
    await driver.typeText(selectCell("W", 1, 3), "5");
    await driver.waitForText("#theorem", /row 1, column 3 differs from row 3, column 1/);
    await driver.click("#mirror");
    await driver.waitForText("#theorem", /conditions hold/);
    assert.equal(await driver.getProperty(selectCell("W", 3, 1), "value"), "5");
  });

  test("a run is stepped on a readable graph, which zooms and downloads", async ({ driver }) => {
    await driver.openView("network");
    await driver.typeText("#k", "3\n");
    await driver.waitForText("#states", "64 states");
    await driver.waitForText("#graph-zoom .scale", "90%");
    await driver.click("#run-start");
    await driver.pressKeys(".");
    await driver.waitForText("#position", /^Step 1 of \d+: \(3, 1, 1\)$/);

    const { content } = await driver.downloadFile("#save-graph");
    const markedLabel = await driver.page.evaluate((svg) => {
      const mark = document.querySelector("#marks .current");
      const texts = new DOMParser()
        .parseFromString(svg, "image/svg+xml")
        .querySelectorAll("g text");
      const measureDistance = (text) => {
        const [left, top] = text.parentNode
          .getAttribute("transform")
          .match(/[\d.]+/g)
          .map(Number);
        const [x, y] = ["x", "y"].map((name) => Number(text.getAttribute(name)));
        return Math.hypot(left + x - mark.cx.baseVal.value, top + y - mark.cy.baseVal.value);
      };
      return [...texts].filter((text) => measureDistance(text) < 15).at(-1).textContent;
    }, String(content));
    assert.equal(markedLabel, "3,1,1");

    await driver.page.focus("#graph-frame");
    await driver.pressKeys("=");
    await driver.waitForText("#graph-zoom .scale", "135%");
    await driver.pressKeys("0");
    const [frame, graph] = [await driver.getBox("#graph-frame"), await driver.getBox("#graph")];
    assert.ok(graph.width <= frame.width + 1 && graph.height <= frame.height + 1);
  });
});
