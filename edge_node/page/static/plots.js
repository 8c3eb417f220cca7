// Draws the figures that the gateway has made.
"use strict";

const evidence = document.getElementById("evidence"), band = document.getElementById("band"), log = document.getElementById("log");
const OPTIONS = { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "resetScale2d", "toImage"]] };
const scale = () => (log.checked ? "log" : "linear");

async function draw(choices = []) {
  const url = address(evidence.dataset.plots), problem = evidence.querySelector(".problem");
  for (const [name, value] of choices) url.searchParams.set(name, value);
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(await response.text());
    const { band_hz, figures } = await response.json();
    [band.low_hz.value, band.high_hz.value] = band_hz;
    problem.textContent = "";
    for (const [id, { data, layout }] of Object.entries(figures)) {
      if (id !== "waveform") layout.yaxis.type = scale();
      await Plotly.newPlot(id, data, layout, OPTIONS);
    }
  } catch (error) {
    problem.textContent = `Not drawn: ${error.message}`;
  }
}

band.addEventListener("submit", (event) => {
  event.preventDefault();
  draw(new FormData(band));
});
log.addEventListener("change", () => {
  for (const plot of evidence.querySelectorAll(".js-plotly-plot:not(#waveform)")) Plotly.relayout(plot, { "yaxis.type": scale(), "yaxis.autorange": true });
});
draw();
