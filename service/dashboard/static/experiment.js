// The experiment page: lifecycle buttons, dialogs and charts.

import { drawCharts } from "./charts.js";
import { callApi, handleSubmit, refreshPage } from "./page.js";

const summary = document.getElementById("summary");
const experimentPath = `/experiments/${summary.dataset.key}`;

for (const element of document.querySelectorAll("[data-origin]")) element.textContent = location.origin;

document.addEventListener("click", ({ target }) => {
  const { post: action, dialog: dialogId, arm, close } = target.closest("button")?.dataset ?? {};
  if (action) callApi("POST", `${experimentPath}/${action}`).then(refreshPage, (error) => alert(error.message));
  if (arm) document.querySelector(`#${dialogId} select`).value = arm;
  if (dialogId) document.getElementById(dialogId).showModal();
  if (close !== undefined) target.closest("dialog").close();
});

for (const form of document.querySelectorAll("dialog form")) {
  handleSubmit(form, async (fields) => {
    const entries = Object.entries(fields)
      .filter(([, value]) => value.trim())
      .map(([name, value]) => [name, form.elements[name].type === "number" ? Number(value) : value]);
    await callApi(form.dataset.method, experimentPath + form.dataset.path, Object.fromEntries(entries));
    location.reload();
  });
}

async function updateCharts() {
  const { points } = await callApi("GET", `${experimentPath}/history`);
  drawCharts(points, "rate" in summary.dataset);
}

if (document.getElementById("charts")) {
  document.addEventListener("refreshed", updateCharts);
  updateCharts();
}
