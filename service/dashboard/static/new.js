// The creation form, with a simulated forecast of the experiment's duration.

import { callApi, handleSubmit, readFields } from "./page.js";

const MAX_FORECAST_DAYS = 365;
const DEBOUNCE_MILLISECONDS = 400;
const form = document.getElementById("new");
const preview = document.getElementById("preview");

function buildDefinition({ arms, policy, window_hours, grace_hours }) {
  const armNames = arms.split("\n").map((name) => name.trim()).filter(Boolean);
  return { arms: armNames, policy, reward: { window_seconds: window_hours * 3600, grace_seconds: grace_hours * 3600 } };
}

/** Simulate the experiment in the form's `fields`, and return a sentence. `signal` cancels it. */
async function fetchForecast(fields, signal) {
  const experiment = buildDefinition(fields);
  const controlRate = fields.control_percent / 100;
  const bestRate = fields.best_percent / 100;
  const dailyVisitors = Number(fields.daily_visitors);
  if (!(controlRate > 0 && bestRate > controlRate && bestRate <= 1 && dailyVisitors >= 1)) {
    return "Give a control rate, a higher best rate, and your traffic.";
  }
  const means = experiment.arms.map((_, index) => (index === 1 ? bestRate : controlRate));
  const hasStoppingRule = fields.policy !== "thompson";
  const horizon = Math.min(Math.round(dailyVisitors * (hasStoppingRule ? MAX_FORECAST_DAYS : 30)), 1e9);
  const report = await callApi("POST", "/simulations", { experiment, means, horizon, runs: 200 }, { signal });
  if (!hasStoppingRule) {
    return `It runs on. In its first 30 days, the best arm gets ${Math.round(100 * report.shares[1].mean)}% of the traffic.`;
  }
  if (report.stop_rate < 0.9) {
    return `Only ${Math.round(100 * report.stop_rate)}% of such experiments find a winner within a year.`;
  }
  const formatDuration = (quantile) => {
    const dayCount = Math.ceil(report.samples.quantiles[quantile] / dailyVisitors + fields.window_hours / 24 + fields.grace_hours / 24);
    return `${dayCount} day${dayCount === 1 ? "" : "s"}`;
  };
  return `Half of such experiments end within ${formatDuration("p50")}, and nine in ten within ${formatDuration("p90")}.`;
}

let abortController, debounceTimer;
async function updatePreview() {
  abortController?.abort();
  const { signal } = (abortController = new AbortController());
  preview.textContent = "Simulating…";
  const text = await fetchForecast(readFields(form), signal).catch((error) => error.message);
  if (!signal.aborted) preview.textContent = text;
}

form.addEventListener("input", ({ target }) => {
  if (target.name === "key") return;
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(updatePreview, DEBOUNCE_MILLISECONDS);
});
updatePreview();

handleSubmit(form, async (fields) => {
  await callApi("POST", "/experiments", { key: fields.key, ...buildDefinition(fields) });
  location.assign(`/view/${fields.key}`);
});
