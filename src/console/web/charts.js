// Line charts of the last minutes, with a mark wherever the leader changed.
import { byId, h, render } from "./dom.js";
import { clock } from "./format.js";

export const WINDOW_MS = 120000;
const WINDOW_MS_MIN = 30000;

/** A canvas cannot read the style sheet's light-dark(), so an element resolves it. */
function colour(variable) {
  const probe = document.body.appendChild(h("i"));
  probe.style.color = `var(${variable})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

function drawMarks({ ctx, chartArea, scales }, marks) {
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = colour("--dim");
  ctx.setLineDash([3, 3]);
  ctx.textAlign = "right";
  ctx.font = "11px system-ui";
  for (const { at, text } of marks.filter(mark => mark.at >= scales.x.min)) {
    const x = scales.x.getPixelForValue(at);
    ctx.beginPath();
    ctx.moveTo(x, chartArea.top);
    ctx.lineTo(x, chartArea.bottom);
    ctx.stroke();
    ctx.fillText(text, x + 2, chartArea.top - 7);
  }
  ctx.restore();
}

/** On round times, so that the labels move along with the lines. */
function placeTicks(axis) {
  const stepMs = axis.max - axis.min > WINDOW_MS / 2 ? 30000 : 10000;
  axis.ticks = [];
  for (let value = Math.ceil(axis.min / stepMs) * stepMs; value <= axis.max; value += stepMs) {
    axis.ticks.push({ value });
  }
}

function chartOptions(format, floor) {
  return {
    animation: false,
    maintainAspectRatio: false,
    layout: { padding: { top: 20, right: 26 } },
    interaction: { mode: "index", intersect: false },
    elements: { point: { radius: 0 }, line: { borderWidth: 1.75, cubicInterpolationMode: "monotone" } },
    plugins: {
      legend: { display: false },
      tooltip: {
        callbacks: {
          title: ([item]) => clock(item.parsed.x),
          label: item => ` ${item.dataset.label}: ${item.raw.y === null ? "none" : format(item.raw.y)}`,
        },
      },
    },
    scales: {
      x: { type: "linear", afterBuildTicks: placeTicks, grid: { display: false, drawBorder: false },
           ticks: { callback: clock, maxRotation: 0 },
           afterFit: axis => { axis.paddingLeft = axis.paddingRight = 0; } },
      y: { beginAtZero: true, suggestedMax: floor, grid: { drawBorder: false },
           ticks: { callback: value => value ? format(value) : "0", maxTicksLimit: 5, precision: 0 } },
    },
  };
}

/** Each series is {label, tone, colour, of(sample)}. Returns the function that draws samples and marks. */
export function lineChart(name, series, format, floor) {
  let chart, shownMarks;
  return (samples, marks) => {
    shownMarks = marks;
    chart ??= new Chart(byId(`${name}-chart`), {
      type: "line",
      data: { datasets: series.map(({ label }) => ({ label, data: [] })) },
      options: chartOptions(format, floor),
      plugins: [{ id: "marks", afterDatasetsDraw: drawn => drawMarks(drawn, shownMarks) }],
    });
    series.forEach((line, at) => Object.assign(chart.data.datasets[at], {
      data: samples.map(sample => ({ x: sample.at, y: line.of(sample) })),
      borderColor: colour(line.colour),
      backgroundColor: colour(line.colour),
      // A measurement between two idle seconds has no line to lie on.
      pointRadius: samples.map((_, i) => [i - 1, i + 1].some(j => samples[j] && line.of(samples[j]) !== null) ? 0 : 2),
    }));
    const { x, y } = chart.options.scales;
    x.max = Date.now();
    x.min = Math.max(x.max - WINDOW_MS, Math.min(samples[0]?.at ?? x.max, x.max - WINDOW_MS_MIN));
    x.ticks.color = y.ticks.color = colour("--dim");
    y.grid.color = colour("--line");
    chart.update();
    render(byId(`${name}-now`), series.map(line => {
      const value = samples.length ? line.of(samples.at(-1)) : null;
      return h(`span.${line.tone}`, `${line.label} `, h("b", value === null ? "–" : format(value)));
    }));
  };
}
