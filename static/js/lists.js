// Lists: selection, the open item, focus, and the keyboard.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const rowOf = (element) => element?.closest(".row, .linked");
const openRow = () => document.querySelector(":is(.row, .linked)[aria-current]");
const currentRow = () => rowOf(document.activeElement) ?? openRow();

function markOpen(row) {
  openRow()?.removeAttribute("aria-current");
  row?.setAttribute("aria-current", "true");
}

// Selection

document.addEventListener("change", ({ target }) => {
  const form = target.closest(".selectable");
  if (!form || !target.matches("[data-select], .bulk-bar input")) return;
  const boxes = all("[data-select]", form);
  const page = form.querySelector("[data-select-page]");
  const everything = form.querySelector("[name=all]");
  if (target === page || target === everything) boxes.forEach((box) => (box.checked = target.checked));
  if (target !== everything) everything.checked = false;
  const ticked = boxes.filter((box) => box.checked).length;
  page.checked = ticked === boxes.length;
  page.indeterminate = ticked > 0 && !page.checked;
  const count = everything.checked ? form.dataset.total : ticked;
  form.querySelector("[data-selected]").textContent = count ? `${count.toLocaleString("en")} selected` : "Select";
});

// The detail pane

document.addEventListener("htmx:afterSwap", ({ target, detail }) => {
  if (target.id !== "detail") return;
  const row = rowOf(detail.requestConfig.elt);
  if (row) markOpen(row);
  target.scrollTop = 0;
  const focus = ["[aria-invalid=true]", "[autofocus]", "[data-focus]"].map((each) => target.querySelector(each));
  focus.find(Boolean)?.focus();
});

document.addEventListener("htmx:afterSettle", ({ target }) => {
  if (target.querySelector(":scope > .in-place")) target.scrollIntoView({ block: "nearest" });
});

document.addEventListener("click", (event) => {
  const close = event.target.closest(".pane [data-close]");
  if (!close) return;
  event.preventDefault();
  close.closest(".pane").replaceChildren();
  history.pushState({ htmx: true }, "", close.href); // Marked so that htmx reloads it on Back and Forward.
  openRow()?.querySelector(".row-link").focus();
  markOpen(null);
});

openRow()?.scrollIntoView({ block: "center" });
document.querySelector(".pane [data-focus]")?.focus({ preventScroll: true });

// The keyboard

function move(step) {
  const links = all(".row-link");
  const at = links.indexOf(currentRow()?.querySelector(".row-link"));
  links[Math.max(0, Math.min(links.length - 1, at + step))]?.focus();
}

function edit() {
  const inPlace = rowOf(document.activeElement)?.querySelector("[hx-target='closest li'][hx-get]");
  if (inPlace) return inPlace.click();
  const source = rowOf(document.activeElement)?.querySelector("[data-edit]") ?? document.querySelector("#detail [data-edit]");
  if (source) htmx.ajax("get", source.dataset.edit, { source, target: "#detail", push: "false" });
}

// A row can name keys of its own, as the review queue's do. They work only while the focus is in that row.
function ownKey({ key, target, repeat }) {
  if (repeat || (key === "Enter" && !target.matches(".row-link"))) return;
  const control = all("[data-key]", rowOf(target) ?? new DocumentFragment()).find((each) => each.dataset.key === key);
  return control && (() => control.click());
}

function escape() {
  const popover = document.querySelector(".popover[open]");
  if (popover) {
    popover.open = false;
    popover.querySelector("summary").focus();
  } else if (!document.querySelector(":popover-open, #detail > form")) { // A form may contain what someone typed.
    document.querySelector(".pane [data-close]")?.click();
  }
}

const shortcuts = {
  "/": () => document.getElementById("search")?.select(),
  "?": () => document.getElementById("keys").togglePopover(),
  j: () => move(1),
  k: () => move(-1),
  e: edit,
  x: () => currentRow()?.querySelector("[type=checkbox]")?.click(),
};

const singleKeys = document.getElementById("single-keys");
if (singleKeys) {
  singleKeys.checked = localStorage.singleKeys !== "false";
  singleKeys.addEventListener("change", () => (localStorage.singleKeys = singleKeys.checked));

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (key === "Escape") return escape();
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) return target.closest("#detail form, .in-place")?.requestSubmit();
    const typing = target.matches("input:not([type=checkbox]), textarea, select");
    const act = key === "ArrowDown" && target.id === "search" ? () => all(".row-link")[0]?.focus() : !typing && singleKeys.checked && (shortcuts[key] ?? ownKey(event));
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  });
}
