// Draws each element that has a data-chart attribute. `drawCharts` brings them up to date.
"use strict";

const WHOLE_STEPS = [...Array(12).keys()].flatMap((power) => [1, 2, 5].map((each) => each * 10 ** power));
const plots = new Map();
const cssVariable = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const number = (value, digits) => value.toLocaleString("en", { maximumFractionDigits: digits });
const formats = {
  rate: (value) => `${number(100 * value, 2)}%`,
  lift: (value) => `${value > 0 ? "+" : ""}${number(100 * value, 1)}%`,
  count: (value) => number(value, 0),
  ms: (value) => `${number(value, 2)} ms`,
};

function timeFormatter(options) {
  const format = new Intl.DateTimeFormat("en-GB", { timeZone: document.body.dataset.zone, ...options });
  return (seconds) => format.format(seconds * 1000);
}
const [day, minute] = [{ day: "numeric", month: "short" }, { hour: "2-digit", minute: "2-digit" }];
const [asDay, asMinute] = [timeFormatter(day), timeFormatter(minute)];
const asSecond = timeFormatter({ ...minute, second: "2-digit" });

const asMinuteOrDay = (at) => (asMinute(at) === "00:00" ? asDay(at) : asMinute(at));

function yScale({ kind, rule }) {
  if (kind === "ms") return { distr: 3, range: (_, low, high) => [0.1, Math.max(2 * rule, high ?? 0)] };
  if (kind === "lift") return { range: (_, low, high) => uPlot.rangeNum(Math.min(low, 0), Math.max(high, 0), 0.1, true) };
  return { range: (_, low, high) => [0, high ? high * 1.1 : 1] };
}

function drawRule(plot, value) {
  const { ctx, bbox } = plot;
  const y = plot.valToPos(value, "y", true);
  ctx.save();
  ctx.strokeStyle = cssVariable(value ? "bad" : "muted");
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([5 * devicePixelRatio, 4 * devicePixelRatio]);
  ctx.beginPath();
  ctx.moveTo(bbox.left, y);
  ctx.lineTo(bbox.left + bbox.width, y);
  ctx.stroke();
  ctx.restore();
}

function options(element, chart) {
  const format = formats[chart.kind];
  const value = (_, each) => (each == null ? "" : format(each));
  const axis = { stroke: cssVariable("muted"), font: `12px ${cssVariable("font")}`, ticks: { show: false } };
  const series = [{ label: " ", class: "when", value: (_, at) => (at ? `${asDay(at)}, ${asSecond(at)}` : "") }];
  const bands = [];
  for (const line of chart.lines) {
    const stroke = cssVariable(`series-${line.colour % 8}`);
    series.push({ label: line.label, stroke, width: 2, value, points: { show: false, size: 6, fill: stroke, filter: isolatedPoints } });
    if (line.low) {
      const edge = { class: "edge", stroke: "transparent", points: { show: false } };
      bands.push({ series: [series.length, series.length + 1], fill: `${stroke}26` });
      series.push(edge, { ...edge });
    }
  }
  return {
    ...sizeOf(element),
    series,
    bands,
    padding: [10, 30, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), document.body.dataset.zone),
    scales: { x: { range: (_, from, to) => (from === to ? [from - 5, to + 5] : [from, to]) }, y: yScale(chart) },
    cursor: { drag: { x: false }, y: false },
    axes: [
      {
        ...axis,
        size: 32,
        gap: 10,
        space: 64,
        grid: { show: false },
        values: (_, ticks, __, ___, step) => ticks.map(step < 60 ? asSecond : step < 86400 ? asMinuteOrDay : asDay),
      },
      {
        ...axis,
        size: 60,
        grid: { stroke: cssVariable("line"), width: 1 },
        values: (_, ticks) => ticks.map((tick) => value(_, tick)),
        ...(chart.kind === "count" && { incrs: WHOLE_STEPS }),
        ...(chart.kind === "ms" && { splits: () => [0.1, 1, 10, 100, 1000], filter: (_, ticks) => ticks }),
      },
    ],
    hooks: { draw: chart.rule == null ? [] : [(plot) => drawRule(plot, chart.rule)] },
  };
}

// A value with no neighbour makes no line, so it gets a dot.
function isolatedPoints(plot, index) {
  const values = plot.data[index];
  return [...values.keys()].filter((at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);
}

const sizeOf = (element) => ({ width: element.clientWidth, height: element.clientWidth > 700 ? 230 : 180 });
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) plots.get(target)?.plot.setSize(sizeOf(target));
});

function drawCharts() {
  for (const [element, { plot }] of plots) {
    if (!element.isConnected) {
      plot.destroy();
      plots.delete(element);
      resizing.unobserve(element);
    }
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    const chart = JSON.parse(element.dataset.chart);
    const data = [chart.times, ...chart.lines.flatMap((line) => (line.low ? [line.values, line.high, line.low] : [line.values]))];
    const labels = JSON.stringify(chart.lines.map((line) => line.label));
    const drawn = plots.get(element);
    if (drawn?.labels === labels) {
      drawn.plot.setData(data);
    } else {
      drawn?.plot.destroy();
      plots.set(element, { labels, plot: new uPlot(options(element, chart), data, element) });
      resizing.observe(element);
    }
  }
}

drawCharts();
