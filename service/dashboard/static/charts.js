// Charts of an experiment's history, with the decision count on the x axis.

const MAX_PLOTTED_ARMS = 8;
const ARM_COLOR_COUNT = 8;
const CHART_HEIGHT = 220;
const plotsByName = {};
let renderedDataJson = "";

const getCssVariable = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const formatCompact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const formatPercent = (value) => `${Math.round(100 * value)}%`;

/** Draw the charts of the points in `history`. If `isRate`, lift is in percentage points. */
export function drawCharts(history, isRate) {
  const points = [...new Map(history.map((point) => [point.decisions, point])).values()]
    .filter((point) => point.decisions)
    .sort((a, b) => a.decisions - b.decisions);
  document.getElementById("charts").hidden = points.length < 2;
  const dataJson = JSON.stringify(points.map(({ arms }) => arms));
  if (points.length < 2 || dataJson === renderedDataJson) return;
  renderedDataJson = dataJson;

  const plottedArms = points.at(-1).arms.map((arm, index) => ({ ...arm, index }))
    .sort((a, b) => b.decisions - a.decisions).slice(0, MAX_PLOTTED_ARMS).sort((a, b) => a.index - b.index);
  const buildArmLines = (getValue, style = {}) => plottedArms.map(({ name, index }) => ({
    values: points.map((point) => (point.arms[index] ? getValue(point.arms[index]) : null) ?? null),
    series: { label: name, stroke: () => getCssVariable(`--arm-${index % ARM_COLOR_COUNT}`), width: 2, points: { show: false }, ...style },
  })).filter(({ values }) => values.some((value) => value !== null));
  const buildReferenceLine = (value) => ({
    values: points.map(() => value),
    series: { label: "", stroke: () => getCssVariable("--muted"), dash: [5, 4], points: { show: false }, class: "legend-hidden" },
  });
  const decisionCounts = points.map((point) => point.decisions);

  drawChart("allocation", decisionCounts, buildArmLines((arm) => arm.allocation), formatPercent, [0, 1]);
  const evidenceLines = buildArmLines((arm) => arm.evidence_against);
  drawChart("evidence", decisionCounts, evidenceLines.length ? [...evidenceLines, buildReferenceLine(1)] : [], formatPercent, [0, 1.05]);

  const boundStyle = { width: 1, dash: [2, 3], class: "legend-hidden" };
  const liftLines = buildArmLines((arm) => arm.lift?.estimate);
  const boundLines = [...buildArmLines((arm) => arm.lift?.low, boundStyle), ...buildArmLines((arm) => arm.lift?.high, boundStyle)];
  // Scale the axis to the latest intervals: the earliest ones are too wide to be informative.
  const axisLimit = 2 * Math.max(...boundLines.map(({ values }) => Math.abs(values.at(-1))));
  const formatLift = (value) => formatCompact(isRate ? 100 * value : value);
  drawChart("lift", decisionCounts, liftLines.length ? [...liftLines, ...boundLines, buildReferenceLine(0)] : [], formatLift, [-axisLimit, axisLimit]);
}

/** Replace the plot in the figure `chart-${name}`, or hide the figure if `lines` is empty. */
function drawChart(name, xValues, lines, formatY, yRange) {
  const figure = document.getElementById(`chart-${name}`);
  plotsByName[name]?.destroy();
  delete plotsByName[name];
  figure.hidden = !lines.length;
  if (!lines.length) return;
  const buildAxis = (formatTick) => ({
    stroke: () => getCssVariable("--muted"),
    grid: { stroke: () => getCssVariable("--border"), width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map(formatTick),
  });
  const formatX = (count) => (Number.isInteger(count) ? formatCompact(count) : "");
  plotsByName[name] = new uPlot({
    width: figure.firstElementChild.clientWidth,
    height: CHART_HEIGHT,
    scales: { x: { time: false }, y: { range: yRange } },
    axes: [
      { ...buildAxis(formatX), label: "Decisions", labelFont: "12px system-ui", size: 26, labelSize: 16 },
      { ...buildAxis(formatY), size: 44 },
    ],
    legend: { live: false },
    cursor: { show: false },
    series: [{}, ...lines.map(({ series }) => series)],
  }, [xValues, ...lines.map(({ values }) => values)], figure);
}

const resizeObserver = new ResizeObserver(() => {
  for (const plot of Object.values(plotsByName)) {
    plot.setSize({ width: plot.root.parentElement.firstElementChild.clientWidth, height: CHART_HEIGHT });
  }
});
for (const figure of document.querySelectorAll("#charts figure")) resizeObserver.observe(figure);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const plot of Object.values(plotsByName)) plot.redraw();
});
