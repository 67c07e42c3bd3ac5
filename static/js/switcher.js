// The tenant switcher's keyboard: typing searches, the arrows move, and Enter opens the first match.

const switcher = document.querySelector(".switcher");
const searchBox = switcher?.querySelector("[type=search]");
let answered = ""; // The text whose matches are showing.

switcher?.addEventListener("toggle", () => switcher.open && searchBox?.select());
switcher?.addEventListener("htmx:afterSwap", ({ detail }) => (answered = detail.requestConfig.parameters.q));

switcher?.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !switcher.open) return;
  event.preventDefault();
  const stops = [...switcher.querySelectorAll("[type=search], .menu a")];
  stops[Math.max(0, Math.min(stops.length - 1, stops.indexOf(event.target) + step))]?.focus();
});

// Until the matches of what was typed have arrived, Enter leads to the page that lists them.
searchBox?.form.addEventListener("submit", (event) => {
  if (!searchBox.value.trim() || searchBox.value !== answered) return;
  event.preventDefault();
  switcher.querySelector("#switcher-rows a")?.click();
});
